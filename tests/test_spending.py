"""Reports made from the sums equal the ledger, whatever has been folded and whatever happens meanwhile."""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from tests.deployment import Deployment, eventually
from tests.harness import World, call
from tests.simulator import Simulator
from uptier.errors import RefusedError
from uptier.store import deletion, spending, sums
from uptier.store.database import Database
from uptier.store.documents import Owner
from uptier_schemas.costs import RunCounts

ZONES = ["UTC", "Asia/Seoul", "Asia/Kathmandu", "America/St_Johns", "America/Santiago", "Australia/Lord_Howe"]
TIERS = ["STANDARD", "ADVANCED"]
USERS = ["kim", "이서연", None]
TOKENS = [f"{kind}_tokens" for kind in ("input", "cache_read", "cache_write_5m", "cache_write_1h", "output")]
PARTS = [f"{kind}_usd" for kind in ("input", "cache_read", "cache_write", "output")]
NEW_CALL = """
    INSERT INTO calls (run_id, tenant, user_id, priority, thread_id, seq, agent, reason,
        id, tier, model, started_at, reserved_usd, cost_usd, settled_at)
    SELECT id, tenant, user_id, 0, '', 0, '', '',
"""
NEW_DECISION = """
    INSERT INTO steps (run_id, tenant, user_id, priority, thread_id, hop, kind, state, due_at, seq, decision)
    SELECT id, tenant, user_id, 0, '', 0, 'route', 'done', NULL, %s, %s FROM runs WHERE id = %s
"""


@pytest.fixture(scope="module")
def still(servers, tmp_path_factory):
    """A world with no workers, so that nothing is folded unless a test does it."""
    folder = tmp_path_factory.mktemp("spending")
    with Deployment(servers, folder) as deployment, Simulator(lambda request: "Done.") as simulator:
        yield World(deployment, simulator, folder)


class History:
    """Writes rows as the engine would, at any time in the past, and keeps its own account of them."""

    def __init__(self, world, tenant, seed=0):
        self.client, self.random = world.client(tenant=tenant), random.Random(seed)
        self.tenant, self.database = tenant, Database(world.deployment.database_url)
        self.runs, self.calls, self.live = {}, [], []

    def close(self):
        self.database.close()
        self.client.close()

    def sql(self, statement, *arguments):
        return self.database.run(lambda connection: connection.execute(statement, arguments))

    def moment(self):
        """Often at a quarter of an hour, or just before."""
        moment = datetime.now(UTC) - timedelta(days=self.random.choice([1, 5, 400]) * self.random.random())
        quarter = moment.replace(minute=moment.minute // 15 * 15, second=0, microsecond=0)
        return self.random.choice([moment, quarter, quarter - timedelta(microseconds=1)])

    def amount(self):
        return Decimal(self.random.randrange(10**12)) / 10**11

    def submit(self):
        with self.database._pool.borrow() as connection, connection.transaction():
            sums._take_turn(connection)  # or the run might be summed before it is backdated
            self._submit()

    def _submit(self):
        user, at = self.random.choice(USERS), self.moment()
        run_id = self.client.submit("Do it.", user=user).id
        purpose = self.random.choice(["work", "work", "review", "promote"])
        status = self.random.choice(["running", "waiting"])
        changed = "UPDATE runs SET created_at = %s, purpose = %s, status = %s WHERE id = %s"
        self.sql(changed, at, purpose, status, run_id)
        self.runs[run_id] = {
            "user": user,
            "at": at,
            "is_listed": purpose != "promote",
            "counts": Counter(runs=1),
        }
        self.live.append(run_id)

    def reserve(self):
        run_id, tier, at, cost = (
            self.random.choice(self.live),
            self.random.choice(TIERS),
            self.moment(),
            self.amount(),
        )
        line = {
            "id": f"{self.tenant}{len(self.calls)}",
            "run": run_id,
            "tier": tier,
            "model": self.random.choice("ab"),
            "at": at,
        }
        self.sql(
            NEW_CALL + "%s, %s, %s, %s, %s, %s, NULL FROM runs WHERE id = %s",
            *(line["id"], tier, line["model"], at, cost, cost, run_id),
        )
        self.calls.append(
            {**line, "sums": {"calls": 1, "cost_usd": cost, "estimated_usd": cost, "baseline_usd": cost}}
        )

    def settle(self):
        for line in self.calls:
            if "estimated_usd" in line["sums"] and line["run"] in self.live and self.random.random() < 0.7:
                bill = {name: self.amount() for name in (*PARTS, "cost_usd", "baseline_usd")}
                bill |= {name: self.random.randrange(2**31) for name in TOKENS}
                changes = ", ".join(f"{name} = %s" for name in bill)
                self.sql(
                    f"UPDATE calls SET {changes}, estimated = false, settled_at = now() WHERE id = %s",
                    *bill.values(),
                    line["id"],
                )
                line["sums"] = {"calls": 1, **bill}

    def decide(self):
        run_id, tier = self.random.choice(self.live), self.random.choice(TIERS)
        previous, failure = self.random.choice([None, *TIERS]), self.random.choice([None, "a\0b", "\\u0000"])
        counts = self.runs[run_id]["counts"]
        self.sql(
            NEW_DECISION,
            counts["decisions"],
            json.dumps({"tier": tier, "previous_tier": previous, "failed_open": failure}),
            run_id,
        )
        counts.update(
            decisions=1, elevations=int(tier == "ADVANCED" != previous), failed_open=int(bool(failure))
        )
        counts["elevated_runs"] = min(counts["elevations"], 1)

    def delete(self):
        run_id = self.live.pop(self.random.randrange(len(self.live)))
        owner = Owner(self.tenant, self.runs[run_id]["user"] or "")
        [(session_id,)] = self.sql("SELECT session_id FROM runs WHERE id = %s", run_id)

        def work(connection):
            with connection.transaction():
                deletion.delete_sessions(connection, owner, [session_id])

        self.database.run(work)
        self.runs[run_id]["user"] = None

    def fold(self):
        while self.database.run(sums.fold):
            pass

    def happen(self, times):
        for _ in range(times):
            events = [self.submit, self.reserve, self.settle, self.decide, self.delete, self.fold]
            self.random.choices(events, [2, 8, 2, 8, 1, 2])[0]() if self.live else self.submit()

    def spent(self, user, is_in):
        lines = {}
        for line in self.calls:
            if user in (None, self.runs[line["run"]]["user"]) and is_in(line["at"]):
                lines.setdefault((line["tier"], line["model"]), Counter()).update(line["sums"])
        return lines

    def counted(self, user, is_in):
        runs = [each for each in self.runs.values() if each["is_listed"] and user in (None, each["user"])]
        return sum((each["counts"] for each in runs if is_in(each["at"])), Counter())

    def check(self):
        user, zone, days = (
            self.random.choice(USERS),
            self.random.choice(ZONES),
            self.random.choice([1, 3, 366]),
        )
        found = self.client.spending(user=user, days=days, time_zone=zone)

        def date_of(moment):
            return moment.astimezone(ZoneInfo(zone)).date()

        first = found.days[0].day
        assert [each.day for each in found.days] == [first + timedelta(each) for each in range(days)]
        assert lines_of(found.costs) == self.spent(user, lambda at: date_of(at) >= first)
        assert counts_of(found) == self.counted(user, lambda at: date_of(at) >= first)
        for day in found.days:
            spent = self.spent(user, lambda at, day=day: date_of(at) == day.day)
            by_tier = Counter()
            for (tier, _), line in spent.items():
                by_tier[tier] += line["cost_usd"]
            assert (day.by_tier, day.cost_usd) == (dict(by_tier), sum(by_tier.values()))
            assert day.baseline_usd == sum(line["baseline_usd"] for line in spent.values())
            assert counts_of(day) == self.counted(user, lambda at, day=day: date_of(at) == day.day)
        for since in (self.moment(), *(line["at"] for line in self.calls[-20::7])):
            costs = self.client.costs(user=user, since=since)
            assert lines_of(costs) == self.spent(user, lambda at, since=since: at >= since)
        [totals] = [each for each in self.database.run(spending.totals) if each.tenant == self.tenant]
        assert lines_of(totals.costs) == lines_of(self.client.costs()) == self.spent(None, bool)
        assert counts_of(totals) == self.counted(None, bool)


def lines_of(costs):
    return {
        (each.tier, each.model): Counter(each.model_dump(exclude={"tier", "model"}))
        for each in costs.by_model
    }


def counts_of(report):
    return Counter(report.model_dump(include=set(RunCounts.model_fields)))


@pytest.fixture
def history(still, request):
    with closing(History(still, request.node.name, getattr(request, "param", 0))) as history:
        yield history


@pytest.mark.parametrize("history", range(3), indirect=True)
def test_reports_equal_the_ledger_whatever_happens(history):
    for _ in range(8):
        history.happen(25)
        history.check()


def test_a_call_that_commits_after_later_ones_were_folded_still_counts(history, monkeypatch):
    history.happen(20)

    def slowly(connection):
        with connection.transaction():
            with monkeypatch.context() as patch:
                patch.setattr(history, "sql", lambda text, *given: connection.execute(text, given))
                history.reserve()
            history.reserve()
            history.fold()

    history.database.run(slowly)
    history.settle()
    history.fold()

    history.check()


def test_jobs_at_once_and_deletions_beside_them_count_everything_once(history):
    with ThreadPoolExecutor(3) as pool:
        work = pool.submit(history.happen, 100)
        folders = [pool.submit(eventually, lambda: history.fold() or work.done()) for _ in range(2)]
        for each in (work, *folders):
            each.result()

    history.check()


def test_a_long_ledger_is_worked_through_and_only_unsettled_calls_stay_outside(history):
    history.submit()
    history.sql(
        NEW_CALL + "n, 'A', 'a', now() - n * interval '1 h', 1, 0.01, "
        "CASE WHEN n > 3 THEN now() END FROM runs, generate_series(1, 1203) n WHERE id = %s",
        *history.live,
    )
    before = history.client.costs()

    history.fold()

    assert (before.cost_usd, history.client.costs()) == (Decimal("12.03"), before)
    assert history.sql("SELECT FROM calls WHERE tenant = %s AND NOT summed", history.tenant).rowcount == 3


def test_the_sums_keep_no_name_of_an_erased_user(history):
    history.happen(120)
    history.fold()
    history.happen(20)
    named = "SELECT FROM {} WHERE tenant = %s AND user_id = 'kim'"
    assert all(history.sql(named.format(each), history.tenant).rowcount for each in ("call_sums", "run_sums"))
    before = history.client.spending(days=500)

    while history.live:
        history.delete()

    assert not any(
        history.sql(named.format(each), history.tenant).rowcount for each in ("call_sums", "run_sums")
    )
    assert history.client.spending(days=500) == before


def test_a_since_at_either_end_of_time_is_no_error(history):
    history.happen(20)

    assert history.client.costs(since=datetime(1, 2, 1, tzinfo=UTC)) == history.client.costs()
    assert history.client.costs(since=datetime(9999, 12, 1, tzinfo=UTC)).by_model == []


def test_real_runs_are_folded_by_beat_and_a_users_key_sees_only_its_own(world, serve):
    def script(request):
        is_stuck = "haiku" in request.model and "hard" in request.user_texts
        return call("no_such_tool") if is_stuck else "Done."

    web = serve(script)
    for task, user in (("easy", "kim"), ("hard", "kim"), ("easy", "lee")):
        web.local.submit(task, user=user).wait(60)
    at_once = web.local.spending(days=2, time_zone="Asia/Kolkata")
    eventually(lambda: not world.sql("SELECT 1 FROM calls WHERE tenant = %s AND NOT summed", world.tenant))

    assert web.client().spending(days=2, time_zone="Asia/Kolkata") == at_once
    assert at_once.costs.cost_usd == world.sim.bill() > 0
    assert (at_once.runs, at_once.elevations, at_once.elevation_rate) == (3, 1, 1 / 3)
    assert web.client(role="user", user="lee").spending().runs == 1
    assert web.client(tenant="stranger").spending().elevation_rate is None
    for client in (web.local, web.client()):
        for bad in ({"days": 0}, {"days": 10**9}, {"time_zone": "Seoul"}, {"time_zone": "Asia"}):
            with pytest.raises(RefusedError, match=next(iter(bad))):
                client.spending(**bad)
