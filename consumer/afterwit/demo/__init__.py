"""A simulated fleet, and the tour that `afterwit demo` gives with it."""
