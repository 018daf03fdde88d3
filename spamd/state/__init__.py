"""The model kept in the database: committing lessons, following the journal, undo and the history."""
