"""Judging and teaching: the only road from a way in to the model."""
