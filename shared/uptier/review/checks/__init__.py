"""Whether a quote stands in the document, and whether a value follows from its quotes. No I/O, no model."""
