"""Runs that are to start later."""
