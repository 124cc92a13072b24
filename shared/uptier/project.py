"""The local stack serves many configs in turn. A run must never meet another config's tools or databases."""

import re
from collections.abc import Iterable
from hashlib import sha256

from uptier_schemas.config import Config
from uptier_schemas.snapshot import Project

_SERVER = "mcp."  # no database's name has a dot


def project_of(config: Config, servers: Iterable[str] | None = None) -> Project:
    """With `servers`, only those MCP servers count: a change to another does not concern the session."""
    # Without the password, which may be changed freely and must not be stored in any form.
    places = {
        name: re.sub(r"(?<=:)[^:/]*(?=@)|password=[^&]*", "", url) for name, url in config.databases.items()
    }
    for name in sorted(config.mcp if servers is None else servers):
        server = config.mcp[name]
        places[_SERVER + name] = (server.url or "").partition("?")[0] or repr([server.command, *server.args])
    return Project(
        path=config.path,
        databases={name: sha256(url.encode()).hexdigest()[:16] for name, url in places.items()},
    )


def what_differs(session: Project | None, worker: Project) -> str | None:
    """Why a session's tools may not run on this worker, if there is a reason."""
    if session is None:
        return None
    if session.path not in (None, worker.path):
        return f"This session began with {session.path}, which the workers no longer serve."
    changed = [name for name, place in session.databases.items() if worker.databases.get(name) != place]
    if not changed:
        return None
    kind = "MCP server" if changed[0].startswith(_SERVER) else "database"
    return f"The {kind} {changed[0].removeprefix(_SERVER)!r} is not the one that this session began with."
