"""The state in SQL: the journal of lessons, snapshots and records."""
