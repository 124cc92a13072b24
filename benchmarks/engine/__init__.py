"""Whole agent runs through the simulator, on Uptier and on DBOS with the Anthropic SDK."""
