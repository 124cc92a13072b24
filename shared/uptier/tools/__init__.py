"""Tools: how they are defined, found and run."""
