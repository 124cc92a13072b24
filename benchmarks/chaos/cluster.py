"""A deployment whose processes can be told apart in the simulator's records and in Postgres."""

import signal
import time
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from tests.deployment import Deployment, write_toml
from uptier import Client
from uptier_workers.stack import Servers

_AUDIT = """
    CREATE TABLE moves (step text, state text, worker text, at double precision);
    CREATE FUNCTION note_move() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        INSERT INTO uptier.moves VALUES (concat_ws('/', NEW.thread_id, NEW.seq, NEW.hop), NEW.state,
            current_setting('chaos.worker', true), date_part('epoch', clock_timestamp()));
        RETURN NULL;
    END $$;
    CREATE TRIGGER note_move AFTER UPDATE ON steps
        FOR EACH ROW WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION note_move()
"""


class Move(NamedTuple):
    """A step's change of state, and the process that made it."""

    step: str
    state: str
    worker: str
    at: float


class Harm(NamedTuple):
    worker: str
    is_death: bool
    began: float
    ended: float


class Cluster(Deployment):
    def __init__(self, servers, folder, settings):
        super().__init__(servers, folder, settings)
        self.harms = []
        self._serials, self._identity, self._identities = count(), "client", {}
        self._frozen, self._clients = {}, []

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        super().__exit__()

    @property
    def environment(self):
        own = {"ANTHROPIC_API_KEY": self._identity, "PGOPTIONS": f"-c chaos.worker={self._identity}"}
        return super().environment | own

    def client(self, tenant=None):
        urls = {"database_url": self.database_url, "broker_url": self.broker_url}
        self._clients.append(
            Client(write_toml(self.folder / "client.toml", self.settings | urls), tenant=tenant)
        )
        return self._clients[-1]

    def start(self, *names):
        for name in names:
            self._identity = self._identities[name] = f"{name}-{next(self._serials)}"
            super().start(name)

    def audit(self):
        self.sql(_AUDIT)

    def moves(self):
        return [Move(*row) for row in self.sql("SELECT * FROM moves ORDER BY at")]

    def victim(self, kind):
        """Of the processes of this kind that are not frozen, the one that has been up for longest."""
        return next(
            (name for name in self.processes if name.startswith(kind) and name not in self._frozen), None
        )

    def crash(self, name):
        now = time.time()
        self.harms.append(Harm(self._identities[name], True, now, now))
        self.kill(name)
        self.start(name)

    def freeze(self, name, seconds):
        self._frozen[name] = time.time(), seconds
        self.processes[name].send_signal(signal.SIGSTOP)

    @property
    def has_frozen(self):
        return bool(self._frozen)

    def tend(self):
        """Thaw what is due, and restart what has exited, as a process does if it starts without Redis."""
        for name, (began, seconds) in list(self._frozen.items()):
            if time.time() > began + seconds:
                self.processes[name].send_signal(signal.SIGCONT)
                self.harms.append(Harm(self._identities[name], False, began, time.time()))
                del self._frozen[name]
        for name, process in list(self.processes.items()):
            if process.poll() is not None:
                self.kill(name)
                self.start(name)


@contextmanager
def private_cluster(folder, settings):
    """On a Postgres and a Redis of its own."""
    folder.mkdir(exist_ok=True)
    servers = Servers(folder / "servers")
    try:
        with Cluster(servers, folder / "cluster", settings) as cluster:
            yield cluster
    finally:
        servers.stop()
