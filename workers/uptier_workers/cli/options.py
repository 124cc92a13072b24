"""The options that several commands share, and what is made of them."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

if TYPE_CHECKING:
    from uptier.client import Client

RunId = Annotated[str, Argument(metavar="RUN")]
CallId = Annotated[str | None, Argument(help="Which call, if several wait. `uptier show` lists them.")]
Files = Annotated[list[Path] | None, Option("--file", "-f", help="Attach a document. May be repeated.")]
Session = Annotated[str | None, Option(help="Carry on the session of this name, or begin it.")]
User = Annotated[str | None, Option(help="Whose run it is.", show_default="your login name")]
ByUser = Annotated[str | None, Option(help="Only this user's.")]
Since = Annotated[datetime | None, Option(metavar="DATE", help="Only from this local date or time on.")]
Team = Annotated[str | None, Option(help="A team from the config.")]
Key = Annotated[str | None, Option(help="Submitting the same key again returns the same run.")]
Tier = Annotated[str | None, Option(help="Pin every call to this tier.")]
LocalOnly = Annotated[bool, Option("--local-only", help="Use only local tiers, for the rest of the session.")]
Priority = Annotated[int, Option(help="Higher is admitted sooner.")]
Budget = Annotated[str | None, Option(metavar="USD", help="The most that the run may spend.")]
Schema = Annotated[Path | None, Option(metavar="FILE", help="A JSON schema that the answer must match.")]
Webhook = Annotated[str | None, Option(metavar="URL", help="Post the run's summary there when it ends.")]
Step = Annotated[
    str | None, Option("--from", metavar="STEP", help="Take this step again. `uptier show` names them.")
]


def open_client(tenant: str | None = None) -> "Client":
    from uptier.client import Client
    from uptier_workers.stack import ensure

    return Client(tenant=tenant, start_stack=ensure)


def task_text(task: str) -> str:
    from uptier.files import read_text

    return read_text(Path("/dev/stdin")) if task == "-" else task


def job_options(
    files: list[Path] | None,
    session: str | None,
    user: str | None,
    team: str | None,
    tier: str | None,
    local_only: bool,
    priority: int,
    budget: str | None,
) -> dict[str, Any]:
    who = {"files": files or [], "session": session, "user": user or login_name(), "team": team}
    return {**who, "tier": tier, "local_only": local_only, "priority": priority, "budget_usd": budget}


def shape(schema: Path | None) -> dict[str, Any]:
    from uptier.files import read_text

    return {"answer_schema": json_object(read_text(schema), str(schema))} if schema else {}


def json_object(text: str, source: str) -> dict[str, Any]:
    from pydantic_core import from_json

    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise BadParameter(f"{source} is not valid JSON: {error}.") from None
    if not isinstance(value, dict):
        raise BadParameter(f"{source} must be a JSON object.")
    return value


def login_name() -> str | None:
    from uptier import actors

    return actors.login_name()
