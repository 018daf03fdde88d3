"""The page, the JSON API, the metrics and the health check."""
