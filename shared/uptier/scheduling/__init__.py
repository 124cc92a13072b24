"""Runs that start later: once, or by a cron expression."""
