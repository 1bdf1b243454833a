"""Single turns: counting them, joining feedback to them, and choosing those that are kept whole."""
