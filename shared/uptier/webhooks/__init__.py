"""Announce the end of a run to the URL that came with it."""
