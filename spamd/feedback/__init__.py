"""What users' actions teach. Nothing here does I/O."""
