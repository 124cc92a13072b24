"""Runs under faults, an urgent run behind a backlog, and a very long run."""
