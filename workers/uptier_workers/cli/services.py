"""Commands that set Uptier up, and start, stop and inspect its processes."""

import gc
import signal
import socket
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from uptier_workers.cli.health import say_health
from uptier_workers.cli.keys import configured_url, sign_in_link
from uptier_workers.cli.options import open_client
from uptier_workers.cli.output import Json, say, say_json, say_table, tell

if TYPE_CHECKING:
    from uptier_schemas.config import Addresses, Config


def init() -> None:
    """Write an uptier.toml to start from."""
    from uptier.errors import RefusedError

    try:
        with Path("uptier.toml").open("xb") as file:
            file.write(files("uptier_workers.cli").joinpath("starter.toml").read_bytes())
    except OSError as error:
        raise RefusedError(f"uptier.toml was not written: {error.strerror}.") from None
    say('Wrote uptier.toml. Edit it, or go straight to: uptier run "Write a haiku about tea."')


def up(
    detach: Annotated[bool, Option("--detach", "-d", help="Return once it is ready.")] = False,
    as_json: Json = False,
) -> None:
    """Start the local stack, and show its logs until Ctrl-C."""
    from uptier.home import home
    from uptier_workers import stack

    was_up = stack.addresses() is not None
    client = open_client()
    client.check_config()
    web_url = stack.up(client.config)
    if as_json:
        say_json(stack.status())
    (tell if as_json else say)(f"Sign in, once and within an hour: {sign_in_link(client, web_url)}")
    if detach:
        tell(f"Uptier is up in {home()}. `uptier down` stops it.")
        return
    tell(f"Uptier is up in {home()}. Ctrl-C {'leaves it running' if was_up else 'stops it'}.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        stack.follow_logs()
    if not was_up:
        down()


def down(
    grace: Annotated[
        float, Option(metavar="SECONDS", help="How long calls under way may take to finish.")
    ] = 30,
    as_json: Json = False,
) -> None:
    """Stop the local stack. Unfinished runs go on when it next starts."""
    from uptier_workers import stack

    if not stack.down(grace):
        tell(f"Calls were interrupted after {grace:g} s. Any with side effects will wait for a person.")
    if as_json:
        say_json(stack.status())
    tell("Uptier is down.")


def status(
    here: Annotated[
        bool, Option("--here", help="Judge only this host's workers, as for a container.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show what is running and what is queued. Exits with 1 if work cannot get done."""
    from uptier_workers import stack

    client = open_client()
    local = stack.status() if client.config.uses_local_stack else None
    health = client.health() if local is None or stack.addresses() else None
    processes = local.processes if local else []
    healthy = bool(health and health.is_healthy) and all(process.running for process in processes)
    if here:
        healthy = bool(health and health.has_worker_on(socket.gethostname()))
    if as_json:
        say_json(
            {
                "healthy": healthy,
                **(local.model_dump() if local else {"web_url": configured_url(client)}),
                **(health.model_dump() if health else {}),
            }
        )
    elif health is None:
        say("The local stack is down. `uptier up` starts it, as does any command that needs it.")
    else:
        if local:
            say(f"Local stack in {local.home}, serving {local.config or 'the default settings'}")
            say(f"Dashboard and API: {local.web_url or 'not running'}\n")
            say_table(["PROCESS", "PID"], ((each.name, each.pid or "not running") for each in processes))
            say("")
        say_health(health)
    raise Exit(0 if healthy else 1)


def worker(
    queues: Annotated[
        str, Option("--queues", "-Q", help="Separated by commas.")
    ] = "route,decide,execute,sweep",
) -> None:
    """Run a Celery worker."""
    gc.disable()  # until all is imported
    from uptier_workers.processes import run_worker

    raise Exit(run_worker(*_config_and_servers(), [queue.strip() for queue in queues.split(",")]))


def beat() -> None:
    """Run Celery beat, which schedules the sweeper."""
    gc.disable()  # until all is imported
    from uptier_workers.beat import run_beat

    run_beat(*_config_and_servers())


def web(
    host: Annotated[str | None, Option(help="The address to listen on.", show_default="web.host")] = None,
    port: Annotated[
        int | None, Option(envvar="PORT", min=0, max=65_535, help="The port.", show_default="web.port")
    ] = None,
) -> None:
    """Serve the HTTP API and the dashboard."""
    gc.disable()  # until all is imported
    from uptier.store import migrations
    from uptier_workers import stack
    from uptier_workers.web.server import listen, run_web

    client = open_client()
    settings = client.config.web
    with listen(host or settings.host, settings.port if port is None else port) as listening:
        migrations.migrate((client.config.addresses or stack.ensure(client.config, "servers")).database_url)
        run_web(client, listening)


def migrate(as_json: Json = False) -> None:
    """Create or upgrade the database's tables."""
    from uptier.store import migrations

    migrations.migrate(_config_and_servers()[1].database_url)
    revision = migrations.revisions()[-1]
    if as_json:
        say_json({"format": revision})
    else:
        say(f"The database is at format {revision}.")


def _config_and_servers() -> tuple["Config", "Addresses"]:
    from uptier.config import load_config
    from uptier_workers import stack

    config = load_config()
    return config, config.addresses or stack.ensure(config, "servers")


COMMANDS = (init, up, down, status, worker, beat, web, migrate)
