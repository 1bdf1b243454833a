"""Turns recurring reflections into reviewed lessons, serves them, and measures whether they help."""
