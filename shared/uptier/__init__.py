"""Uptier: durable background agents."""
