"""Tell whether running workers were started from the same settings, keys and code."""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from uptier.ladder import deployments_of
from uptier_schemas.config import Config

_KEY_PREFIXES = {"anthropic": "ANTHROPIC_", "bedrock": "AWS_"}


def fingerprint(config: Config) -> str:
    """A hash, so that it can be stored although keys go into it."""
    files = [file for module in config.tools for file in _files_of(module, config.folder)]
    if files:  # they may import their neighbours
        packages = (marker.parent for marker in sorted(config.folder.glob("*/__init__.py")))
        files += [
            *sorted(config.folder.glob("*.py")),
            *(file for each in packages for file in sorted(each.rglob("*.py"))),
        ]
    # `python` and `python3` of one environment are the same interpreter.
    interpreter = [sys.prefix, os.path.realpath(sys.executable)]
    parts = [
        # Validated afresh, so that a default of 15 and the 15.0 that comes back from JSON are the same.
        Config.model_validate(config.model_dump()).model_dump_json(),
        _keys(config),
        [(str(file), file.stat().st_mtime_ns) for file in files if file.exists()],
        interpreter,
        version("uptier"),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def key_variables(config: Config) -> list[str]:
    """Those that the keys of tiers and MCP servers come from."""
    named = {
        tier.api_key_env or (tier.provider == "anthropic" and "ANTHROPIC_API_KEY")
        for tier in deployments_of(config)
    }
    named.update(name for server in config.mcp.values() for name in server.variables)
    return sorted(name for name in named if name and os.environ.get(name))


def _keys(config: Config) -> list[tuple[str, str]]:
    deployed = deployments_of(config)
    named = {config.memory.qdrant_api_key_env, *(tier.api_key_env for tier in deployed)}
    named.update(name for server in config.mcp.values() for name in server.variables)
    prefixes = (
        "OTEL_",
        *(_KEY_PREFIXES[tier.provider] for tier in deployed if tier.provider in _KEY_PREFIXES),
    )
    return sorted(
        (name, value) for name, value in os.environ.items() if name in named or name.startswith(prefixes)
    )


def _files_of(module: str, folder: Path) -> list[Path]:
    """The source of a module, or of all of a package. Nothing is imported."""
    top, *rest = module.split(".")
    for place in _places_of(top, folder):
        path = place.joinpath(*rest)
        candidates = [Path(f"{path}.py"), *sorted(path.rglob("*.py"))]
        if files := [file for file in candidates if file.is_file()]:
            return files
    return []


def _places_of(top: str, folder: Path) -> Iterator[Path]:
    if top.isidentifier():
        yield folder / top
        if spec := find_spec(top):
            yield from map(Path, spec.submodule_search_locations or [])
            yield from [Path(spec.origin).with_suffix("")] if spec.origin else []
