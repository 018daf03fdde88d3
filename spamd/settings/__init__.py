"""The settings: a module for each table, each setting described once, on its field."""
