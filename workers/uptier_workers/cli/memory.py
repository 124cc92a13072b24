"""Commands that add to long-term memory, look into it, and forget."""

import threading
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

from uptier_workers.cli.options import login_name, open_client
from uptier_workers.cli.output import Json, say, say_json, say_table, tell

if TYPE_CHECKING:
    from uptier_schemas.memory import Fact

_SLOW_SECONDS = 8

User = Annotated[str | None, Option(help="Whose memory.", show_default="your login name")]
Knowledge = Annotated[bool, Option("--knowledge", help="The tenant's knowledge base, instead of a user's.")]


def add(
    fact: str,
    user: User = None,
    knowledge: Knowledge = False,
    kind: Annotated[
        Literal["instruction", "preference", "decision", "profile"] | None,
        Option(help="An instruction reaches every run.", show_default="guessed from the wording"),
    ] = None,
    replaces: Annotated[
        list[str] | None, Option(metavar="ID", help="A fact that this one supersedes. May be repeated.")
    ] = None,
    days: Annotated[float | None, Option(help="How long it lasts.", show_default="by its kind")] = None,
    local_only: Annotated[
        bool, Option("--local-only", help="Recall it only in local-only sessions.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Remember a fact. Secrets are refused."""
    owner, memory = _owner(user, knowledge), open_client().memory
    stored, effect = memory.add(
        fact, user=owner, kind=kind, replaces=replaces or (), days=days, local_only=local_only
    )
    if as_json:
        say_json({**stored.model_dump(), "effect": effect})
    else:
        done = {"added": "added", "refreshed": "refreshed", "superseded": "supersedes the old fact"}[effect]
        say(f"{stored.id} {done} ({stored.kind}, until {stored.expires_at.astimezone():%Y-%m-%d})")
        if effect == "added" and (old := memory.similar(stored)):
            tell(f'Similar: "{old.text}". If that no longer holds, run this again with --replaces {old.id}')


def search(
    query: str,
    user: User = None,
    knowledge: Knowledge = False,
    limit: Annotated[int, Option(help="How many, at most.")] = 10,
    as_json: Json = False,
) -> None:
    """Find the facts that bear on a query, in a user's memory and the knowledge base."""
    owner, memory = _owner(user, knowledge), open_client().memory
    notice = threading.Timer(
        _SLOW_SECONDS, tell, ["Searching. The embedder may still be downloading or loading."]
    )
    notice.start()
    try:
        found = memory.search(query, user=owner, limit=limit)
    finally:
        notice.cancel()
    _show(found, as_json)


def list_(
    user: User = None,
    knowledge: Knowledge = False,
    history: Annotated[bool, Option("--history", help="Superseded facts too.")] = False,
    as_json: Json = False,
) -> None:
    """List the facts, newest first."""
    _show(open_client().memory.list(user=_owner(user, knowledge), history=history), as_json)


def forget(
    fact_id: Annotated[str | None, Argument(metavar="[ID]")] = None,
    everything: Annotated[bool, Option("--all", help="Every fact of this memory.")] = False,
    user: User = None,
    knowledge: Knowledge = False,
    as_json: Json = False,
) -> None:
    """Delete a fact with its history, or all of them. Earlier runs will not bring them back."""
    if everything == (fact_id is not None):
        raise BadParameter("Give either a fact's id, which `uptier memory list` shows, or --all.")
    owner, memory = _owner(user, knowledge), open_client().memory
    gone = memory.forget_all(user=owner) if fact_id is None else memory.forget(fact_id, user=owner)
    _report("forgotten", gone, as_json)


def reindex(as_json: Json = False) -> None:
    """Embed all of the tenant's facts again."""
    _report("indexed", open_client().memory.reindex(), as_json)


def _owner(user: str | None, knowledge: bool) -> str | None:
    if knowledge:
        if user is not None:
            raise BadParameter("Give either --user or --knowledge.")
        return None
    if (name := login_name() if user is None else user) is None:
        raise BadParameter("This account has no login name. Give --user.")
    return name


def _show(facts: "list[Fact]", as_json: bool) -> None:
    if as_json:
        say_json(facts)
    elif facts:
        say_table(["FACT", "KIND", "STATED", "EXPIRES", "TEXT"], map(_row, facts))
    else:
        tell("No facts.")


def _row(fact: "Fact") -> list[str]:
    dates = (f"{moment.astimezone():%Y-%m-%d}" for moment in (fact.refreshed_at, fact.expires_at))
    successor = f" [superseded by {fact.superseded_by}]" if fact.superseded_by else ""
    return [fact.id, fact.kind, *dates, fact.text + " [local only]" * fact.local_only + successor]


def _report(done: str, count: int, as_json: bool) -> None:
    if as_json:
        say_json({done: count})
    else:
        say(f"{count:,} {'fact' if count == 1 else 'facts'} {done}.")


COMMANDS = (add, search, list_, forget, reindex)
