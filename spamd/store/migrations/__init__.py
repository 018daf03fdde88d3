"""Alembic's scripts. A version's file name begins with its four-digit revision."""
