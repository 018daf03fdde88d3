"""The plugins that come with spamd. They use `spamd.plugin` and nothing else of it."""
