"""Pydantic models of everything on the wire."""
