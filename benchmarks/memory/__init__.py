"""Long-term memory: what it recalls in English and Korean, what it takes for a repeat, and how fast."""
