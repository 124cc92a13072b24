"""The command that erases a user's data."""

import sys
from typing import Annotated

from typer import BadParameter, Option, confirm

from uptier_workers.cli.options import open_client
from uptier_workers.cli.output import Json, say, say_json, tell


def erase(
    user: Annotated[str, Option(help="Whose data, by their exact name.")],
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    as_json: Json = False,
) -> None:
    """Stop one user's work, and delete all of their data for good."""
    client = open_client()
    whose = f"{user!r} in the tenant {client.tenant!r}"
    if not yes:
        if not sys.stdin.isatty():
            raise BadParameter("This cannot be undone, and there is no terminal to ask at. Give --yes.")
        confirm(f"Erase all data of {whose}? This cannot be undone.", abort=True, err=True)
    counts = client.erase(user)
    if as_json:
        say_json(counts)
    elif any(counts.values()):
        say(f"Erased {whose}: " + ", ".join(f"{kind} {count:,}" for kind, count in counts.items() if count))
    if not any(counts.values()):
        tell(f"There was nothing of {whose}. A name must match exactly, capitals included.")


COMMANDS = (erase,)
