"""Messages to term vectors. Every term can be traced back to its text."""
