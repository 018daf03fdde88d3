"""Watching the mailboxes: what users do with their mail becomes lessons, and new spam is filed."""
