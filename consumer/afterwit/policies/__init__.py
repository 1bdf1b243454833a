"""Rules that operators state in CEL: their file, their evaluation on turns, trials and drafts."""
