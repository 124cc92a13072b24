"""Bring the whole stack up, report on it, and take it down."""

from contextlib import AbstractContextManager
from pathlib import Path

import uptier
from uptier import folders
from uptier.errors import ConfigError
from uptier.home import Need, home
from uptier_schemas.base import Contract
from uptier_schemas.config import Addresses, Config
from uptier_workers.stack import models, service, web, workers
from uptier_workers.stack.servers import SERVERS, Servers
from uptier_workers.stack.service import Service


class ProcessStatus(Contract):
    name: str
    pid: int | None
    running: bool


class StackStatus(Contract):
    home: Path
    config: Path | None
    """The config file that the workers were last started for."""
    processes: list[ProcessStatus]
    web_url: str | None


def ensure(config: Config, need: Need) -> Addresses:
    """Start whatever is not running, and return once it is ready. It outlives the calling process."""
    return _ensure(config, need, with_web=False)


def up(config: Config) -> str:
    """Start all of it, and wait for the web process too. Returns the URL of that."""
    _ensure(config, "own-workers", with_web=True)
    return web.wait()


def _ensure(config: Config, need: Need, *, with_web: bool) -> Addresses:
    def is_met() -> bool:
        return _is_met(config, need) and (not with_web or Service(home(), web.WEB).is_kept())

    if not config.uses_local_stack:
        raise ConfigError(
            "database_url and broker_url are set, so there is no local stack. Unset them, or run "
            "`uptier worker` and `uptier beat` against those servers."
        )
    servers = Servers(home())
    addresses = servers.start()
    _migrate(addresses.database_url)
    if not is_met():
        with _turn():
            servers.start()  # The turn before this one may have been `down`'s.
            if need == "memory-worker":
                workers.serve_memory(config, servers)
            elif not is_met():
                workers.refuse_if_busy_with_another(config, addresses.database_url)
                models.serve(config)
                workers.serve(config, servers, web_first=with_web)
    return addresses


def down(grace_seconds: float = 5) -> bool:
    """Stop every process of this home. Returns whether the workers finished their steps in time."""
    drained = True
    if (home() / "run").exists():
        with _turn():
            drained = service.stop(*workers.services(web.WEB), grace_seconds=grace_seconds)
            models.stop()
            Servers(home()).stop()
    return drained


def status() -> StackStatus:
    processes = []
    for name in (*SERVERS, models.MODELS, *workers.WORKERS, web.WEB):
        each = Service(home(), name)
        if name != models.MODELS or each.record():
            pid = each.pid()
            processes.append(ProcessStatus(name=name, pid=pid, running=pid is not None))
        processes += [
            ProcessStatus(name=f"{name} (draining)", pid=pid, running=True) for pid in each.draining()
        ]
    served = workers.last_served()
    config = served.path if served else None
    return StackStatus(home=home(), config=config, processes=processes, web_url=web.url())


def addresses() -> Addresses | None:
    """Where the servers listen, if Postgres runs."""
    return Servers(home()).addresses if Service(home(), "postgres").pid() else None


def _is_met(config: Config, need: Need) -> bool:
    match need:
        case "servers":
            return True
        case "any-workers":
            return workers.are_up() and not models.have_died()
        case "own-workers":
            return workers.are_serving(config) and models.are_served(config)
        case "memory-worker":
            return workers.is_serving_memory(config)


def _turn() -> AbstractContextManager[None]:
    """Apart from the servers' lock, so that a model's download holds up no command that only reads."""
    return folders.locked(home() / "run" / "workers.lock")


def _migrate(database_url: str) -> None:
    """Once for each start of Postgres and each set of migrations: even the driver is slow to import."""
    record = Service(home(), "postgres").record()
    versions = Path(uptier.__file__).parent.glob("store/migrations/versions/*.py")
    done = repr([record and record.keeper, sorted(file.name for file in versions)])
    receipt = home() / "run" / "migrated"
    if not receipt.exists() or receipt.read_text() != done:
        from uptier.store.migrations import migrate

        migrate(database_url)
        receipt.write_text(done)
