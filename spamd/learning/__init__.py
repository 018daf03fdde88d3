"""The models: vectors in, scores out. Nothing here knows of mail or does I/O."""
