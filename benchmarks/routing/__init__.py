"""The router on public data."""
