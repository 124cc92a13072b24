"""Serve the local models with Ollama, on a loopback port."""

import os
import socket
import sys

from uptier import folders
from uptier.home import LOCAL_CONTEXT_TOKENS, home, models_url_file
from uptier_schemas.config import Config
from uptier_workers.stack import service, weights
from uptier_workers.stack.keeper import Launch, write_atomically
from uptier_workers.stack.programs import ollama_program
from uptier_workers.stack.service import Service

MODELS = "models"
_NOTICE = """\
Using small local models (360 million and 1.7 billion parameters). They are enough to try Uptier, and often
wrong on real work. For that, set ANTHROPIC_API_KEY or configure tiers in uptier.toml."""


def are_served(config: Config) -> bool:
    return all(_is_up() and weights.is_imported(model) for model in _models_of(config))


def have_died() -> bool:
    return models_url_file().exists() and not _is_up()


def serve(config: Config) -> None:
    """Run the server if the config has local tiers, and give it those of their models that it lacks."""
    models = _models_of(config)
    if have_died():
        stop()
    if models and not _is_up():
        server = Service(home(), MODELS)
        print(_NOTICE, file=sys.stderr)
        service.stop(server)
        port = _free_port()
        url = f"http://127.0.0.1:{port}"
        server.start(Launch([str(ollama_program()), "serve"], cwd=str(home())), _environment(url))
        service.wait_until(lambda: _listens(port), server)
        write_atomically(models_url_file(), url)
    for model in models:
        weights.ensure_imported(model, _environment(models_url_file().read_text()))


def stop() -> None:
    models_url_file().unlink(missing_ok=True)
    service.stop(Service(home(), MODELS))


def _models_of(config: Config) -> list[str]:
    return [tier.model for tier in config.tiers if tier.provider == "local"]


def _is_up() -> bool:
    return models_url_file().exists() and Service(home(), MODELS).is_kept()


def _environment(url: str) -> dict[str, str]:
    store = folders.create(weights.store())
    return {
        "PATH": os.defpath,
        "HOME": str(store),
        "TMPDIR": str(folders.create(store / "tmp")),
        "OLLAMA_MODELS": str(store),
        "OLLAMA_HOST": url,
        "OLLAMA_CONTEXT_LENGTH": str(LOCAL_CONTEXT_TOKENS),
        "OLLAMA_NO_CLOUD": "1",
        # Pruning at start would delete what another home's server is importing.
        "OLLAMA_NOPRUNE": "1",
    }


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _listens(port: int) -> bool:
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0
