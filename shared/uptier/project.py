"""The local stack serves many configs in turn. A run must never meet another config's tools or databases."""

import re
from hashlib import sha256

from uptier_schemas.config import Config
from uptier_schemas.snapshot import Project


def project_of(config: Config) -> Project:
    # Without the password, which may be changed freely and must not be stored in any form.
    places = {
        name: re.sub(r"(?<=:)[^:/]*(?=@)|password=[^&]*", "", url) for name, url in config.databases.items()
    }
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
    return f"The database {changed[0]!r} is not the one that this session began with." if changed else None
