"""What a lesson says, from the turns with its failure."""
