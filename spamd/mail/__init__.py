"""Bytes to messages: headers, text, identity, and splicing our own headers in."""
