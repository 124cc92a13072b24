"""The same questions to a small database and a large one, in turn."""

import sys
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from statistics import median

import psycopg

from benchmarks.scale import copies, originals
from tests.deployment import Deployment
from tests.harness import World
from tests.serving import Web
from tests.simulator import Simulator
from uptier.loop.runtime import Runtime
from uptier.store import admission, sums
from uptier.store.database import Database
from uptier_schemas.decisions import new_id
from uptier_schemas.runs import Job
from uptier_workers.web.gate import COOKIE

_REPEATS = 25


@contextmanager
def empty_world(servers, folder):
    with (
        Deployment(servers, folder) as deployment,
        Simulator(lambda request: "Done.", record=False) as simulator,
    ):
        (folder / "client").mkdir()
        yield World(deployment, simulator, folder / "client")


def fill(world, steps):
    """Beat is not running, so the copies are not summed. They are then, as after an upgrade."""
    url, began = world.deployment.database_url, time.monotonic()
    steps = copies.fill(url, originals.make(world), steps)
    filled = time.monotonic()
    with closing(Database(url)) as database:
        while database.run(sums.fold):
            pass
    folded = time.monotonic()
    print(
        f"{steps:,} steps copied in {filled - began:.0f} s and summed in {folded - filled:.0f} s",
        file=sys.stderr,
    )
    return steps


class Site:
    def __init__(self, world):
        self._stack = ExitStack()
        self._world = world
        self._web = self._stack.enter_context(closing(Web(world, **originals.SETTINGS)))
        self._client = self._stack.enter_context(self._web.local)
        self._database = self._client._link.database
        self._runtime = Runtime(self._client.config, self._client.config.addresses, predict=None)
        self.close = self._stack.close
        self._runtime.sweep()  # with the vacuum, what a running deployment would have done long ago
        with psycopg.connect(world.deployment.database_url, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")

    def questions(self):
        client, sql, http = self._client, self._world.sql, self._web.http()
        http.cookies[COOKIE] = client.keys.sign_in(self._web.key()).key
        [(old,)] = sql("SELECT id FROM runs ORDER BY number OFFSET 100 LIMIT 1")
        [(long,)] = sql("SELECT id FROM runs WHERE starts_with(task, '<long>') ORDER BY number DESC LIMIT 1")
        [chat] = sql("SELECT name, user_id FROM sessions WHERE name ~ '^chat[0-9]' ORDER BY name LIMIT 1")
        last_week = datetime.now(UTC) - timedelta(days=7)
        return {
            "runs": client.runs,
            "runs_succeeded": lambda: client.runs(status="succeeded"),
            "runs_failed": lambda: client.runs(status="failed", limit=5),
            "runs_of_rare_user": lambda: client.runs(user=copies.RARE_USER),
            "runs_of_busy_user_running": lambda: client.runs(user=copies.BUSY_USER, status="running"),
            "runs_of_session": lambda: client.runs(user=chat.user_id, session=chat.name),
            "runs_deep_page": lambda: client.runs(before=old),
            "approvals": lambda: client.approvals(limit=1),
            "show": client.run(long).show,
            "sweep": self._runtime.sweep,
            "admission": self._admission,
            "health": client.health,
            "costs": client.costs,
            "costs_of_user_since": lambda: client.costs(user=copies.BUSY_USER, since=last_week),
            "spending": client.spending,
            "spending_in_seoul": lambda: client.spending(time_zone="Asia/Seoul"),
            "http_runs": lambda: http.get("/v1/runs").raise_for_status(),
            "http_spending": lambda: http.get("/v1/spending").raise_for_status(),
            "cost_page": lambda: http.get("/costs").raise_for_status(),
        }

    def _admission(self):
        """Of one new run, with its storing and its cancelling."""
        [run_id] = self._database.run(self._client._intake.store, [Job(task="Check.")], [new_id("run")])
        assert self._database.run(admission.admit, self._client.config.workers.max_active_runs)
        self._client.run(run_id).cancel()


def measure(servers, folder, sizes):
    """The steps at each size, and the median milliseconds of each question at each size."""
    with ExitStack() as stack:
        worlds = [stack.enter_context(empty_world(servers, folder / str(size))) for size in sizes]
        steps = [fill(world, size) for world, size in zip(worlds, sizes, strict=True)]
        return steps, compare([stack.enter_context(closing(Site(each))).questions() for each in worlds])


def compare(sites):
    found = {}
    for name in sites[0]:
        samples = [[_milliseconds(site[name]) for site in sites] for _ in range(_REPEATS)]
        found[name] = [median(each) for each in zip(*samples, strict=True)]
    return found


def _milliseconds(question):
    began = time.perf_counter()
    question()
    return (time.perf_counter() - began) * 1000
