"""The counts that the router takes from a thread. Each reads a bounded part of it."""
