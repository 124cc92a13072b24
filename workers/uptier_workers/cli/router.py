"""Commands that train the router, put it to work and account for it."""

COMMANDS = ()
