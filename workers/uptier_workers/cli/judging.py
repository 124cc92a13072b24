"""Commands that ask models for verdicts: labelling samples, and evaluating a suite."""

ROUTER_COMMANDS = ()
COMMANDS = ()
