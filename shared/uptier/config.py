"""Read `uptier.toml` and the `UPTIER_*` variables that override it."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from decimal import Decimal
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from uptier.errors import ConfigError, unknown
from uptier.home import LOCAL_MODELS
from uptier_schemas.config import SUPERVISOR, AgentConfig, Config

HOSTED_TIERS = [
    {"name": "STANDARD", "provider": "anthropic", "model": "claude-haiku-5-5"},
    {"name": "ADVANCED", "provider": "anthropic", "model": "claude-sonnet-5-6"},
]
LOCAL_TIERS = [
    {"name": "STANDARD", "provider": "local", "model": "smollm2-360m"},
    {"name": "ADVANCED", "provider": "local", "model": "smollm2-1.7b"},
]
_SHAPES = {
    "base_url": "it must look like http://host:8000/v1, with no password in it",
    "api_key_env": "it must be the name of a variable, not the key itself",
}
_PREFIX = "UPTIER_"
_NOT_SETTINGS = ("config", "home", "cache")


def load_config(path: str | Path | None = None, environ: Mapping[str, str] = os.environ) -> Config:
    """The settings from `path`, else `UPTIER_CONFIG`, else the nearest `uptier.toml` if there is one."""
    file = _find(path or environ.get("UPTIER_CONFIG"))
    settings = _read(file) if file else {}
    if "path" in settings:
        raise ConfigError(f"{file}: {unknown('setting', 'path', _settings_of(Config))}")
    _override(settings, environ)
    if not settings.get("tiers"):
        settings["tiers"] = HOSTED_TIERS if environ.get("ANTHROPIC_API_KEY") else LOCAL_TIERS
    try:
        config = Config.model_validate({**settings, "path": file})
    except ValidationError as error:
        raise ConfigError(f"{file or 'Settings'}: {explain(error, Config)}") from None
    return _with_local_models(_with_local_minimums(config) if settings["tiers"] is LOCAL_TIERS else config)


def explain(error: ValidationError, model: type[BaseModel], kind: str = "setting") -> str:
    """One sentence on the first thing that is wrong. It never quotes a value, which may be a secret."""
    # A misspelt name also shows as a missing one; the misspelling is the cause.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    place = problem["loc"]
    if problem["type"] == "extra_forbidden":
        if place[:-1] and place[-1] in _settings_of(model):
            return f"{place[-1]} belongs at the top of the file, before any [section]."
        section = f"In {_dotted(place[:-1])}: " if place[:-1] else ""
        return section + unknown(kind, str(place[-1]), _settings_of(_model_at(model, place[:-1])))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "string_pattern_mismatch":
        message = _SHAPES.get(str(place[-1]), "a name takes only the letters A to Z, digits, _ and -")
        message = "it may not hold a NUL character" if kind == "field" else message
    return f"{_dotted(place)}: {message}." if place else f"{message}."


def _find(named: str | Path | None) -> Path | None:
    if named == os.devnull:
        return None
    if named:
        file = Path(named).expanduser().resolve()
        if not file.is_file():
            raise ConfigError(f"The config file {file} does not exist. `uptier init` writes one.")
        return file
    # In a project's subfolder, falling back to the defaults could send its local_only work to a hosted model.
    # A config names code to run, so one that somebody else has left in a folder above is passed over.
    here = Path.cwd()
    for file in (folder / "uptier.toml" for folder in (here, *here.parents)):
        if os.access(file, os.F_OK) and (file.parent == here or file.stat().st_uid == os.getuid()):
            return file.resolve()
    return None


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"), parse_float=Decimal)
    except UnicodeDecodeError:
        raise ConfigError(f"{file} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, OSError) as error:
        raise ConfigError(f"{file} cannot be read as TOML: {error}") from None


def _override(settings: dict[str, Any], environ: Mapping[str, str]) -> None:
    """Apply variables such as UPTIER_TENANT and UPTIER_CAPS__BUDGET_USD. Lists and tables are JSON."""
    known = [*_settings_of(Config), *_NOT_SETTINGS]
    for variable, value in sorted(environ.items()):
        if not variable.startswith(_PREFIX) or not value:
            continue
        place = variable.removeprefix(_PREFIX).lower().split("__")
        if place[0] not in known:
            # Platforms set such names too (Kubernetes: UPTIER_PORT), so only a near miss is an error.
            names = [_PREFIX + name.upper() for name in _variables(known)]
            if meant := get_close_matches(variable, names, n=1, cutoff=0.88):
                raise ConfigError(f"Unknown variable {variable}. Did you mean {meant[0]}?")
        elif place[0] == "tiers" and place[1:] and not settings.get("tiers"):
            raise ConfigError(f"{variable} changes a tier, but none is set in [[tiers]] or UPTIER_TIERS.")
        elif place[0] not in _NOT_SETTINGS:
            try:
                _assign(
                    settings, place, json.loads(value, parse_float=Decimal) if value[0] in "[{" else value
                )
            except (ValueError, LookupError, TypeError, AttributeError):
                raise ConfigError(f"{variable} names no setting, or its value is not valid JSON.") from None


def _assign(section: Any, place: list[str], value: object) -> None:
    name, *rest = place
    key: int | str
    if isinstance(section, list):
        key = int(name)
    else:
        key = next((each for each in section if each.lower() == name), name)
        section.setdefault(key, {})
    if rest:
        _assign(section[key], rest, value)
    else:
        section[key] = value


def _variables(names: list[str]) -> Iterator[str]:
    yield from names
    for section in ("caps", "router", "short_term", "memory", "review", "workers", "web", "webhooks"):
        yield from (f"{section}__{name}" for name in _settings_of(_model_at(Config, (section,))))


def _with_local_minimums(config: Config) -> Config:
    """The smaller default model picks specialists and quotes at random, and writes wrong SQL, undetected."""
    agents = dict(config.agents)
    for name in (SUPERVISOR, "analyst"):
        agent = agents.get(name, AgentConfig())
        agents[name] = agent.model_copy(update={"min_tier": agent.min_tier or config.tiers[-1].name})
    review = config.review.model_copy(update={"min_tier": config.review.min_tier or config.tiers[-1].name})
    return config.model_copy(update={"agents": agents, "review": review})


def _with_local_models(config: Config) -> Config:
    models = [tier.model for tier in config.tiers if tier.provider == "local"]
    for model in models:
        if model not in LOCAL_MODELS:
            raise ConfigError(unknown("local model", model, LOCAL_MODELS))
    if not models or "max_active_runs" in config.workers.model_fields_set:
        return config
    # These models answer one call at a time: further runs would only wait, and evict each other's prompt.
    return config.model_copy(update={"workers": config.workers.model_copy(update={"max_active_runs": 1})})


def _settings_of(model: type[BaseModel]) -> list[str]:
    return [name for name in model.model_fields if name != "path"]


def _model_at(model: type[BaseModel], place: tuple[int | str, ...]) -> type[BaseModel]:
    """The model that describes the section at `place`."""
    parts = iter(place)
    for name in parts:
        annotation = model.model_fields[str(name)].annotation
        if getattr(annotation, "__origin__", None) in (list, dict):
            next(parts)
        candidates = (annotation, *get_args(annotation))
        model = next(each for each in candidates if isinstance(each, type) and issubclass(each, BaseModel))
    return model


def _dotted(place: tuple[int | str, ...]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
