"""All that has been learned: the shared model, and what is kept for each user beside it."""
