"""Batch document review: questions in, a table with checked quotes out."""
