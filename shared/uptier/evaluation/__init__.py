"""Run a suite of cases pinned to the top tier and routed, and compare the two."""
