"""Pairs a turn's calls with their results, and tells which failed and what the agent did next."""
