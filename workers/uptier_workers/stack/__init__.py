"""The local stack: private servers and workers under `UPTIER_HOME`, started on demand."""

from uptier_workers.stack.servers import Servers

__all__ = ["Servers"]
