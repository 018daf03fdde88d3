"""The host of the plugins: whatever one does, mail flows."""
