"""Postgres, which holds the truth. Each query has a name and one function that owns it."""
