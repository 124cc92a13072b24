"""A job as the HTTP API takes it."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from uptier.documents.sources import Source
from uptier.documents.uploads import label_of
from uptier.files import check_readable
from uptier.remote.server import Server
from uptier.remote.uploads import RemoteUploads
from uptier_schemas.documents import Upload
from uptier_schemas.runs import Job


def bodies_of(server: Server, jobs: list[Job]) -> list[dict[str, Any]]:
    """Their files are uploaded, each once for a user however many jobs have it."""
    by_user = defaultdict[str | None, set[Path]](set)
    for job in jobs:
        by_user[job.user].update(each for each in job.files if isinstance(each, Path))
    for file in set[Path]().union(*by_user.values()):
        check_readable(file)
    ids = {user: _uploaded(server, sorted(files), user) for user, files in by_user.items()}
    return [
        job.model_dump(exclude={"files"}, exclude_defaults=True)
        | {"files": [each.id if isinstance(each, Upload) else ids[job.user][each] for each in job.files]}
        for job in jobs
    ]


def _uploaded(server: Server, files: list[Path], user: str | None) -> dict[Path, str]:
    sources = [Source(label_of(each, None), str(each.expanduser())) for each in files]
    return dict(zip(files, RemoteUploads(server).ids_of(sources, user), strict=True))
