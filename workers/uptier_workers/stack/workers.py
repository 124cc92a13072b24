"""Run the Celery processes and the web server for one config at a time."""

import os
import sys
from pathlib import Path

from uptier.errors import RefusedError
from uptier.home import home
from uptier_schemas.base import Contract
from uptier_schemas.config import Addresses, Config
from uptier_workers.stack import service, web
from uptier_workers.stack.fingerprint import fingerprint, key_variables
from uptier_workers.stack.keeper import Launch, write_atomically
from uptier_workers.stack.servers import Servers
from uptier_workers.stack.service import Service

WORKERS = {
    "worker": ["worker", "--queues", "route,decide,sweep"],
    "tools": ["worker", "--queues", "execute"],
    "memory": ["worker", "--queues", "memory"],
    "beat": ["beat"],
}


class Served(Contract):
    """The config that the workers were last started for."""

    path: Path | None
    fingerprint: str
    key_variables: list[str]
    ready: bool


def last_served() -> Served | None:
    try:
        return Served.model_validate_json(_served_file().read_bytes())
    except (OSError, ValueError):
        return None


def are_up() -> bool:
    last = last_served()
    return last is not None and last.ready and all(each.is_kept() for each in services())


def are_serving(config: Config) -> bool:
    wanted = _served(config)
    return last_served() == wanted and wanted.fingerprint in _memory_marks() and are_up()


def is_serving_memory(config: Config) -> bool:
    """For a search, only the settings of memory have to be the same."""
    return _memory_settings(config) in _memory_marks() and Service(home(), "memory").is_kept()


def services(*more: str) -> list[Service]:
    return [Service(home(), name) for name in (*WORKERS, *more)]


def refuse_if_busy_with_another(config: Config, database_url: str) -> None:
    """Workers with other tools, or without a key, would fail the unfinished runs or mislead them."""
    if (last := last_served()) is None:
        return
    is_another = last.path != config.path and (last.path is None or last.path.exists())
    lost_keys = [name for name in last.key_variables if not os.environ.get(name)]
    if not is_another and not lost_keys:
        return
    from uptier.store.runs import count_unfinished

    if unfinished := count_unfinished(database_url):
        way_on = (
            "Wait with that config (`uptier wait RUN`)" if is_another else f"Set {', '.join(lost_keys)} again"
        )
        raise RefusedError(
            f"The local stack in {home()} serves {last.path or 'the default settings (no config file)'} "
            f"and has {unfinished} unfinished {'run' if unfinished == 1 else 'runs'}. {way_on}, "
            "cancel (`uptier cancel RUN`), or set UPTIER_HOME to another folder."
        )


def serve(config: Config, servers: Servers, *, web_first: bool = False) -> None:
    """Start the processes that are missing or outdated. Outdated ones finish the steps that they hold.

    The web process is not awaited. Unless it is wanted first, it leaves the cores to the workers' start.
    """
    wanted = _served(config)
    outdated = last_served() != wanted
    replaced = () if wanted.fingerprint in _memory_marks() else ("memory",)  # by a search with another config
    starting = [each for each in services() if outdated or each.name in replaced or not each.is_kept()]
    if outdated:
        Service(home(), web.WEB).retire()
    if starting:
        write_atomically(_served_file(), wanted.model_copy(update={"ready": False}).model_dump_json())
        _start(starting, config, servers, with_web=web_first)
        write_atomically(_served_file(), wanted.model_dump_json())
    _keep_web(config, servers)


def serve_memory(config: Config, servers: Servers) -> None:
    if not is_serving_memory(config):
        _start([Service(home(), "memory")], config, servers)


def _start(starting: list[Service], config: Config, servers: Servers, *, with_web: bool = False) -> None:
    earlier = servers.consumers()
    consumers = [each for each in starting if WORKERS[each.name][0] == "worker"]
    for each in consumers:
        _launch(each, ["uptier_workers", *WORKERS[each.name]], config, servers)
    if with_web:
        _keep_web(config, servers)
    service.wait_until(lambda: len(servers.consumers() - earlier) >= len(consumers), *consumers)
    for each in starting:
        if each not in consumers:  # nothing waits for beat to load, so it does not compete with them
            _launch(each, ["uptier_workers", *WORKERS[each.name]], config, servers)
            service.wait_until(lambda: True, each)
    if any(each.name == "memory" for each in starting):
        write_atomically(_memory_file(), f"{fingerprint(config)} {_memory_settings(config)}")


def _keep_web(config: Config, servers: Servers) -> None:
    each = Service(home(), web.WEB)
    if not ((record := each.record()) and record.keeper.alive):
        _launch(each, ["uptier_workers.stack.web_process"], config, servers)
        service.wait_until(lambda: True, each)  # until it has a pid


def _launch(each: Service, module: list[str], config: Config, servers: Servers) -> None:
    cwd = config.folder if config.path else _served_file().parent  # one that will not be removed
    each.retire()
    launch = Launch([sys.executable, "-P", "-m", *module], str(cwd))
    each.start(launch, _environment(config, servers.addresses))


def _served(config: Config) -> Served:
    return Served(
        path=config.path, fingerprint=fingerprint(config), key_variables=key_variables(config), ready=True
    )


def _served_file() -> Path:
    return home() / "run" / "served.json"


def _memory_settings(config: Config) -> str:
    return fingerprint(Config(memory=config.memory, path=config.path))


def _memory_marks() -> list[str]:
    """The fingerprints of what the memory worker was last started with: the config, and its `[memory]`."""
    return _memory_file().read_text().split() if _memory_file().exists() else []


def _memory_file() -> Path:
    return home() / "run" / "served-memory"


def _environment(config: Config, addresses: Addresses) -> dict[str, str]:
    environment = os.environ | {
        "UPTIER_CONFIG": str(config.path or os.devnull),
        "UPTIER_DATABASE_URL": addresses.database_url,
        "UPTIER_BROKER_URL": addresses.broker_url,
        "UPTIER_HOME": str(home()),
    }
    if config.tools and not config.path:
        search = [str(config.folder), environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, search))
    return environment
