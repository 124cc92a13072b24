"""Commands for the webhooks that announce a run's end."""

from typing import Annotated

from typer import Option

from uptier_workers.cli.options import RunId, open_client
from uptier_workers.cli.output import Json, say, say_json, say_table, tell


def secret(
    tenant: Annotated[str | None, Option(help="Whose.", show_default="the config's tenant")] = None,
    rotate: Annotated[
        bool, Option("--rotate", help="Make a new one. The old one signs for another day.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print the secret that signs a tenant's webhooks."""
    webhooks = open_client(tenant).webhooks
    found = webhooks.rotate() if rotate else webhooks.secret()
    if as_json:
        say_json({"secret": found})
    else:
        say(found)


def deliveries(run_id: RunId, as_json: Json = False) -> None:
    """Show how a run's webhook went."""
    found = open_client().run(run_id).deliveries()
    if as_json:
        say_json(found)
    elif found:
        rows = ([each.id, each.state, str(each.attempts), each.problem or ""] for each in found)
        say_table(["DELIVERY", "STATE", "ATTEMPTS", "PROBLEM"], rows)
    else:
        tell("None: the run has no webhook, or has not ended.")


COMMANDS = (secret, deliveries)
