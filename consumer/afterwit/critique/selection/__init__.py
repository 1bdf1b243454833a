"""Which turns the model reads, and what that may cost."""
