"""Decisions: synchronous, without I/O, and with time as an argument."""
