"""Maildirs on disk: whose they are, what their folders mean, and safe access to their files."""
