"""The `afterwit` command."""
