"""`afterwit issues`."""

MODULES = "look", "decide", "check"
