"""The replay: labelled mail and a simulated user, run through the filter and its feedback rules."""
