"""Commands for the keys of the HTTP API and the dashboard."""

import os
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from uptier_workers.cli.options import login_name, open_client
from uptier_workers.cli.output import Json, say, say_json, say_table, tell

if TYPE_CHECKING:
    from uptier.client import Client

Tenant = Annotated[str | None, Option(help="Whose keys.", show_default="the config's tenant")]


def create(
    tenant: Tenant = None,
    user: Annotated[str | None, Option(help="Reach only this user's runs and memories.")] = None,
    role: Annotated[
        Literal["service", "user", "monitor"] | None,
        Option(help="What it may do.", show_default="service, or user with --user"),
    ] = None,
    name: Annotated[str | None, Option(help="What to record when it acts.")] = None,
    days: Annotated[float | None, Option(help="How long it lasts.", show_default="until revoked")] = None,
    as_json: Json = False,
) -> None:
    """Make a key, and print it this once."""
    made = open_client(tenant).keys.create(role=role, user=user, name=name, days=days)
    if as_json:
        say_json(made)
    else:
        say(made.key)
        tell(f"That is {made.id}, a {made.role} key of the tenant {made.tenant}. It is not shown again.")


def list_(tenant: Tenant = None, as_json: Json = False) -> None:
    """List a tenant's keys, without their secrets."""
    found = open_client(tenant).keys.list()
    if as_json:
        say_json(found)
        return
    rows = []
    for each in found:
        until = each.expires_at and f"{each.expires_at.astimezone():%Y-%m-%d %H:%M}"
        made = f"{each.created_at.astimezone():%Y-%m-%d}"
        lasts = "revoked" if each.revoked_at else until or ""
        rows.append([each.id, each.role, each.user or "", made, lasts, each.name])
    say_table(["KEY", "ROLE", "USER", "MADE", "UNTIL", "NAME"], rows)


def revoke(key_id: Annotated[str, Argument(metavar="ID")], as_json: Json = False) -> None:
    """End a key at once, with the browsers that it has signed in."""
    revoked = open_client().keys.revoke(key_id)
    if as_json:
        say_json(revoked)
    else:
        say(f"{revoked.id} revoked")


def link(
    tenant: Tenant = None,
    user: Annotated[str | None, Option(help="See only this user's runs and memories.")] = None,
    as_json: Json = False,
) -> None:
    """Print a link that signs one browser in to the dashboard, within an hour."""
    from uptier_workers import stack

    client = open_client(tenant)
    config = client.config
    web_url = (
        (stack.status().web_url or stack.up(config)) if config.uses_local_stack else configured_url(client)
    )
    url = sign_in_link(client, web_url, user)
    if as_json:
        say_json({"url": url})
    else:
        say(url)


def configured_url(client: "Client") -> str:
    """That of `uptier web`, were it started here."""
    port = os.environ.get("PORT", "")
    return client.config.web.address(int(port) if port.isdecimal() else None)


def sign_in_link(client: "Client", web_url: str, user: str | None = None) -> str:
    token = client.keys.link(name=user or login_name(), user=user)
    return f"{client.config.web.url or web_url}/signin?token={token}"


def signout(tenant: Tenant = None, as_json: Json = False) -> None:
    """Sign out all of a tenant's browsers, and end its sign-in links."""
    count = open_client(tenant).keys.sign_out_all()
    if as_json:
        say_json({"signed_out": count})
    else:
        say(f"{count} signed out")


COMMANDS = (create, list_, revoke, link, signout)
