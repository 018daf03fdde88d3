"""The methods that the papers compare. The daemon imports nothing from here."""
