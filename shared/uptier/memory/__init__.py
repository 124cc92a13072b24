"""Short-term memory keeps a thread within its budget. Long-term memory keeps facts between sessions."""
