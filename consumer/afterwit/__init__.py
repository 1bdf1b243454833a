"""afterwit reads what AI agents did, finds where each turn went wrong, and proposes what to change."""
