"""Drive the real store and loop through random orders of deliveries, predictions, crashes and retries."""

import secrets
from contextlib import suppress

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from psycopg.rows import namedtuple_row

from tests.deployment import QUICK
from tests.harness import SONNET, delegate, is_supervisor
from tests.simulator import Call, Fault, Reply
from uptier.errors import LeaseLostError, RefusedError, RouterError
from uptier.loop.runtime import Runtime
from uptier.store.claims import Attempt
from uptier.store.commits import Work
from uptier.store.database import Database
from uptier.store.steps import StepStore
from uptier_schemas.decisions import Fail, StepId
from uptier_schemas.routing import Prediction

LIMIT = 2
pick = st.integers(0, 50)


def well_behaved(request):
    if request.rounds and request.last_results:
        return "Done."
    if is_supervisor(request):
        return delegate("coder", "reviewer")
    return Reply(calls=[Call("read_file", {"name": "none"}), Call("teleport", {})], thinking="hm")


def test_any_order_of_events_keeps_the_invariants(own_world):
    world = own_world
    workers = {**QUICK, "max_active_runs": LIMIT, "max_attempts": 100}
    client = world.client(solo=False, workers=workers, router={"mode": "live"})
    probabilities = []

    def predict(bundle, view):
        if (probability := probabilities.pop() if probabilities else 0) is None:
            raise RouterError("it is down")
        return Prediction(probability=probability, threshold=0.8, rise_probability=probability)

    runtime, database = (
        Runtime(client.config, client.config.addresses, predict),
        Database(world.deployment.database_url),
    )

    store = StepStore(database, lease_seconds=0)

    def sql(statement):
        return database.run(
            lambda link: link.cursor(row_factory=namedtuple_row).execute(statement).fetchall()
        )

    def steps(condition):
        sql("UPDATE steps SET due_at = now() WHERE due_at > now() RETURNING seq")  # every backoff is over
        rows = sql(f"""
            SELECT kind, steps.run_id, thread_id, seq, hop
            FROM steps JOIN runs ON runs.id = steps.run_id JOIN threads ON threads.id = thread_id
            WHERE {condition} ORDER BY number, parent_seq, seq, hop""")
        return [(row[0], StepId(*row[1:])) for row in rows]

    takeable = "state = 'queued' AND status IN ('running', 'waiting')"

    reasons = set()

    class Runs(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            sql("DELETE FROM sessions RETURNING id")
            world.sim.reset()
            self.runs = [client.submit("Do it.", session="a")]

        @rule(session=st.sampled_from("abc"))
        def submit(self, session):
            self.runs.append(client.submit("Do it.", session=session))

        @rule(
            numbers=st.lists(pick, min_size=1, max_size=6),
            trouble=st.sampled_from([None] * 4 + ["", Fault(529, retry_after=0), Fault(404)]),
            predicted=st.lists(st.sampled_from([0.9, None, 0.1, 0.79]), max_size=3),
        )
        def deliver(self, numbers, trouble, predicted):
            probabilities[:] = predicted
            world.sim.script = well_behaved if trouble is None else lambda _: trouble
            for number in numbers:
                if found := steps(takeable):
                    runtime.step(*found[number % len(found)])

        @rule(number=pick)
        def deliver_what_cannot_be_taken(self, number):
            if found := steps(f"NOT ({takeable})"):
                before = sql("SELECT * FROM steps ORDER BY 1, 2, 3, 4"), len(world.sim.requests)
                runtime.step(*found[number % len(found)])
                assert before == (sql("SELECT * FROM steps ORDER BY 1, 2, 3, 4"), len(world.sim.requests))

        @rule(number=pick)
        def lose_a_lease_and_try_to_commit(self, number):
            if found := steps(takeable):
                claim, _ = store.claim(Attempt(found[number % len(found)][1], secrets.randbits(63), 0))
                while steps("state = 'running'"):
                    runtime.sweep()
                with pytest.raises(LeaseLostError):
                    store.commit(claim, Work(Fail("stale", "from a zombie")))

        @rule(number=pick, action=st.sampled_from(["cancel", "retry", "retry"]))
        def steer(self, number, action):
            with suppress(RefusedError):
                getattr(self.runs[number % len(self.runs)], action)()

        @invariant()
        def the_books_balance_and_no_place_is_wasted(self):
            [state] = sql("""SELECT coalesce(sum(cost_usd), 0) AS cost,
                count(*) FILTER (WHERE status = 'running') AS running,
                count(*) FILTER (WHERE status = 'queued' AND NOT blocked) AS ready FROM runs""")
            assert state.cost == world.sim.bill()
            assert state.running == min(LIMIT, state.running + state.ready)
            assert world.sim.rejections == []

        def teardown(self):
            world.sim.script = well_behaved
            while found := steps(takeable):
                runtime.step(*found[0])
            for report in (run.show() for run in self.runs):
                assert report.status in ("succeeded", "cancelled") or report.error.code in (
                    "model_refused",
                    "empty_reply",
                )
                if report.status != "failed":
                    world.assert_sound(report)
            by_agent = "PARTITION BY session_id, agent ORDER BY calls.started_at"
            order = sql(
                f"SELECT model, lag(model) OVER ({by_agent}) AS before "
                "FROM calls JOIN runs ON runs.id = run_id"
            )
            assert all(row.model == SONNET for row in order if row.before == SONNET)
            reasons.update(row.reason for row in sql("SELECT reason FROM calls"))

    run_state_machine_as_test(Runs, settings=settings(max_examples=15, stateful_step_count=25))
    assert {"predicted too hard", "router unavailable", "locked"} <= reasons
