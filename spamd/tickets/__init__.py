"""Answering a complaint: finding a verdict, explaining it and mending it. Commands and API share this."""
