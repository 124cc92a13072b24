"""Turn the files that people have into the text that a model sees."""
