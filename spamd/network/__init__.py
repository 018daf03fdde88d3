"""What the listeners share: who may connect, how many at once, and how they stop."""
