"""Turns reflections into issues and lessons, and holds the queries and decisions about them."""
