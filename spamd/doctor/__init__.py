"""Finding what makes a filter fail in silence, and saying how to mend it. Nothing here changes anything."""
