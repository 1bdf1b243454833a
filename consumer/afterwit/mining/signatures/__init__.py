"""What makes two failures the same kind."""
