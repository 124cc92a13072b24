"""The contracts that Uptier's parts share. Nothing here does I/O."""
