"""Which tier makes a call. `evidence` says what speaks for going up, and `policy` decides. Both are pure."""
