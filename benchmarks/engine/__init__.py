"""Whole agent runs against a scripted model, on Uptier, on DBOS and on LangGraph."""
