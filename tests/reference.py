"""Write the reference tables in docs/ from the code. `make docs` runs this, and a test fails on drift."""

import json
import os
import re

from typer.main import get_command

from tests.deployment import ROOT
from uptier import Client
from uptier_schemas import config, mcp, tiers, web, webhooks
from uptier_workers.cli import app
from uptier_workers.web.app import create_app

SECTIONS = {
    "Top level": config.Config,
    "`[[tiers]]`": tiers.TierConfig,
    "A tier's `price`": tiers.Price,
    "A tier's `deployments`": tiers.DeploymentConfig,
    "`[mcp.NAME]`": mcp.McpConfig,
    "`[agents.NAME]`": config.AgentConfig,
    "`[teams.NAME]`": config.TeamConfig,
    "`[caps]`": config.Caps,
    "`[tenants.NAME]`": config.TenantConfig,
    "`[router]`": config.RouterConfig,
    "`[short_term]`": config.ShortTermConfig,
    "`[memory]`": config.MemoryConfig,
    "`[memory.days]`": config.MemoryDays,
    "`[review]`": config.ReviewConfig,
    "`[workers]`": config.WorkerConfig,
    "`[web]`": web.WebConfig,
    "`[webhooks]`": webhooks.WebhookConfig,
}


def settings():
    for title, model in SECTIONS.items():
        yield f"\n### {title}\n"
        if model is not config.Config:
            yield f"{model.__doc__}\n"
        yield "| Setting | Default | Meaning |\n| --- | --- | --- |"
        for name, field in model.model_fields.items():
            if field.description:
                default = "required" if field.is_required() else _shown(field.default)
                yield f"| `{name}` | {default} | {field.description} |"


def _shown(value):
    return "" if value in (None, [], {}) else "`" + json.dumps(value, default=int) + "`"


def _leaves(group, *words):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _leaves(command, *words, name)
        else:
            yield " ".join([*words, name]), command


def _argument(parameter):
    word = (parameter.metavar or parameter.name).upper()
    return word if parameter.required or word.startswith("[") else f"[{word}]"


def commands():
    yield "\n| Command | What it does | Options |\n| --- | --- | --- |"
    meanings = {}
    for name, command in _leaves(get_command(app)):
        options = [each for each in command.params if each.param_type_name == "option"]
        words = [_argument(each) for each in command.params if each not in options]
        flags = " ".join(f"`{each.opts[0]}`" for each in options)
        yield f"| `{' '.join([name, *words])}` | {command.help} | {flags} |"
        for each in options:
            meanings.setdefault(each.opts[0], {}).setdefault(each.help, []).append(f"`{name}`")
    yield "\n| Option | In, if it has several meanings | Meaning |\n| --- | --- | --- |"
    for option, helps in sorted(meanings.items()):
        for meaning, names in helps.items():
            yield f"| `{option}` | {', '.join(names) if len(helps) > 1 else ''} | {meaning} |"


def routes():
    yield "\n| Route | What it does |\n| --- | --- |"
    for path, operations in create_app(Client(os.devnull)).openapi()["paths"].items():
        for method, operation in operations.items():
            first = " ".join(operation["description"].partition("\n\n")[0].split())
            yield f"| `{method.upper()} {path}` | {first} |"


def pages():
    """Each page with a reference, and what it should say."""
    for name, lines in {
        "configuration.md": settings(),
        "commands.md": commands(),
        "api.md": routes(),
    }.items():
        page, table = ROOT / "docs" / name, "\n".join(lines)
        before, _, after = re.split(r"(?s)(?<=<!-- make docs -->\n)(.*)(?=<!-- end -->)", page.read_text())
        yield page, f"{before}{table}\n\n{after}"


if __name__ == "__main__":
    for page, text in pages():
        page.write_text(text)
