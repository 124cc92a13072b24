"""Every feature through the command, the client and HTTP, at a usual size and at ten times that."""
