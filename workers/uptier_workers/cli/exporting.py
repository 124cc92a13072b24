"""The command that turns recorded runs into samples."""

COMMANDS = ()
