"""`afterwit lessons`."""

MODULES = "look", "review", "deliver"
