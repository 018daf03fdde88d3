"""`spamd setup`: the settings and the lines to add, for this machine or for an IMAP account."""
