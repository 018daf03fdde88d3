"""Groups of like messages, found by ART-C 2A off the delivery path."""
