"""The protocol of SpamAssassin's spamd, for spamc, Exim and their like."""
