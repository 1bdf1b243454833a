"""`afterwit policies`."""

MODULES = "trial", "draft"
