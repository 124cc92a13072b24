"""The local stack: private servers and workers under `UPTIER_HOME`, started on demand."""

from uptier_workers.stack.lifecycle import ProcessStatus, StackStatus, addresses, down, ensure, status, up
from uptier_workers.stack.logs import follow_logs
from uptier_workers.stack.servers import Servers

__all__ = [
    "ProcessStatus",
    "Servers",
    "StackStatus",
    "addresses",
    "down",
    "ensure",
    "follow_logs",
    "status",
    "up",
]
