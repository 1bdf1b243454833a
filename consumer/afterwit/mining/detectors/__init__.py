"""What can go wrong in a turn, beside its failed calls."""
