"""How the agent put a failed call right."""
