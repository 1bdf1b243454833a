"""Issues: one for each agent and signature, counted over releases. Their rules, over the store."""
