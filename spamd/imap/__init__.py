"""The IMAP mail store: accounts at providers, and whole servers by a master login."""
