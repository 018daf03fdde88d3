"""What all mail stores share: users and their mailboxes, and the roles of folders."""
