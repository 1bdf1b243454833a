"""Tells people of issues and lessons, through an outbox and a webhook."""
