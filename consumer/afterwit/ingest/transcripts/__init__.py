"""Runs that were saved as messages. Each format is mapped onto one run, `{"id", "agent", "messages"}`."""

from afterwit.ingest.transcripts.runs import is_transcript, runs_in, transcript_events

__all__ = ["is_transcript", "runs_in", "transcript_events"]
