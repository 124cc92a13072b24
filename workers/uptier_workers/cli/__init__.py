"""The `uptier` command. Each command imports what it needs when it runs, so that all start quickly."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from uptier_workers.cli import (
    erasing,
    exporting,
    judging,
    keys,
    memory,
    reading,
    reviews,
    router,
    runs,
    schedules,
    services,
    steering,
    webhooks,
)

app = typer.Typer(
    help="Durable background agents that pay for the expensive model only when they need it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
router_app = typer.Typer(
    help="Train the router on your own runs, and see what it does.", no_args_is_help=True
)
app.add_typer(router_app, name="router", rich_help_panel="Routing")
memory_app = typer.Typer(help="What is remembered from one session to the next.", no_args_is_help=True)
app.add_typer(memory_app, name="memory", rich_help_panel="Memory")
reviews_app = typer.Typer(help="Follow, export and steer reviews.", no_args_is_help=True)
app.add_typer(reviews_app, name="reviews", rich_help_panel="Documents")
schedule_app = typer.Typer(help="Runs that start later, once or again and again.", no_args_is_help=True)
app.add_typer(schedule_app, name="schedule", rich_help_panel="Runs")
keys_app = typer.Typer(help="Keys for the HTTP API and the dashboard.", no_args_is_help=True)
app.add_typer(keys_app, name="keys", rich_help_panel="Services")
webhooks_app = typer.Typer(help="The calls that announce a run's end.", no_args_is_help=True)
app.add_typer(webhooks_app, name="webhooks", rich_help_panel="Services")
for group, panel, commands in (
    (app, "Runs", (*runs.COMMANDS, *steering.COMMANDS)),
    (app, "Documents", (*reviews.COMMANDS, *reading.COMMANDS)),
    (reviews_app, None, reviews.REVIEWS_COMMANDS),
    (schedule_app, None, schedules.COMMANDS),
    (app, "Services", (*services.COMMANDS, *erasing.COMMANDS)),
    (keys_app, None, keys.COMMANDS),
    (webhooks_app, None, webhooks.COMMANDS),
    (app, "Routing", judging.COMMANDS),
    (router_app, None, (*exporting.COMMANDS, *judging.ROUTER_COMMANDS, *router.COMMANDS)),
    (memory_app, None, memory.COMMANDS),
):
    for command in commands:
        # `eval_` is `eval`: the function must not hide the built-in.
        group.command(command.__name__.rstrip("_"), rich_help_panel=panel)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"uptier {version('uptier')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    # Or a third of a short command goes on collecting among its modules, as they load and at the end.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="uptier")
    except Exception as error:
        from uptier.errors import UptierError
        from uptier_workers.cli.output import tell

        if not isinstance(error, UptierError):
            raise
        tell(f"Error: {error}")
        sys.exit(1)
