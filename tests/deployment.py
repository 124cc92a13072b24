"""Uptier's processes on a database and a Redis namespace of their own, started as the Procfile does."""

import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psycopg
import redis
from psycopg.rows import namedtuple_row

from tests.embedder import write_embedder
from uptier.store.migrations import migrate

ROOT = Path(__file__).parent.parent
COMMANDS = dict(line.split(": uptier ") for line in (ROOT / "Procfile").read_text().splitlines())
PROCFILE = {name: command for name, command in COMMANDS.items() if name != "web"}  # `serve` is quicker
QUICK = {"lease_seconds": 4, "sweep_seconds": 0.15}  # a shorter lease would expire on a busy machine

_numbers = itertools.count()


def eventually(condition, seconds=30):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)
    return value


class Deployment:
    def __init__(self, servers, folder, settings=None):
        self.servers, self.folder = servers, Path(folder)
        self.folder.mkdir(exist_ok=True)
        number = next(_numbers)
        addresses = servers.start()
        self._name = f"uptier_{os.getpid()}_{number}"
        with psycopg.connect(addresses.database_url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {self._name}")
        self.database_url = addresses.database_url.replace("/uptier?", f"/{self._name}?")
        redis_number = 1 + number % 14 if number else 15
        self.broker_url = f"{addresses.broker_url}?virtual_host={redis_number}"
        self.redis = redis.Redis(unix_socket_path=str(servers.redis_socket), db=redis_number)
        self.redis.flushdb()
        self.settings = settings or {
            "tools": ["tests.sample_tools", "tests.guarded_tools"],
            # For the workers, "off" only keeps them from loading a bundle at once.
            "router": {"mode": "off", "timeout_seconds": 30},
            "workers": {**QUICK, "max_active_runs": 256},  # with no tiers, it would be as for local models
            "review": {"batch_seconds": 0.3},
            "memory": {
                "embedder": write_embedder(self.folder / "embedder"),
                "index_folder": "index",
                "timeout_seconds": 90,
            },
        }
        self.processes = {}
        migrate(self.database_url)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill(*self.processes)
        self.redis.close()

    @property
    def environment(self):
        urls = {"UPTIER_DATABASE_URL": self.database_url, "UPTIER_BROKER_URL": self.broker_url}
        return {**os.environ, **urls, "PYTHONPATH": str(ROOT)}

    def start(self, *names):
        """Start these of the Procfile's processes, or all but "memory". "worker.2" is a second worker."""
        write_toml(self.folder / "uptier.toml", self.settings)
        for name in names or [each for each in PROCFILE if each != "memory"]:
            with (self.folder / f"{name}.log").open("ab") as log:
                command = [sys.executable, "-m", "uptier_workers", *COMMANDS[name.partition(".")[0]].split()]
                self.processes[name] = subprocess.Popen(
                    command, cwd=self.folder, env=self.environment, stdout=log, stderr=log
                )

    def kill(self, *names):
        for name in names:
            process = self.processes.pop(name)
            process.send_signal(signal.SIGKILL)
            process.wait()

    def logs(self):
        return "".join(file.read_text() for file in sorted(self.folder.glob("*.log")))

    def sql(self, statement, *arguments):
        with psycopg.connect(
            self.database_url, options="-c search_path=uptier", row_factory=namedtuple_row
        ) as connection:
            cursor = connection.execute(statement, arguments or None)
            return cursor.fetchall() if cursor.description else []


def write_toml(path, settings):
    path.write_text(
        "".join(f"{name} = {_toml(value)}\n" for name, value in settings.items()), encoding="utf-8"
    )
    return path


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)} = {_toml(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
