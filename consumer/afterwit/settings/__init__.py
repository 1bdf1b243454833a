"""Settings. Each field is a flag and an environment variable."""
