"""What keeps lists and sweeps quick must not change what they find."""

import itertools
import random
from threading import Event
from typing import get_args

from tests.deployment import eventually
from tests.harness import call, delegate, is_supervisor
from tests.simulator import Fault, Reply
from uptier_schemas.runs import Status


def test_every_choice_of_filters_pages_through_the_same_runs_as_a_plain_search(own_world):
    client, chance, listed = own_world.client(), random.Random(0), []
    jobs = [
        {"task": "Do it.", "user": chance.choice(["kim", "lee", None]), "session": "a" if n < 6 else None}
        for n in range(60)
    ]
    with client._link.database._pool.borrow() as connection:
        for job, run in zip(jobs, client.submit_many(jobs), strict=True):
            status, purpose = chance.choice(get_args(Status)), chance.choice(["work", "eval", "label"])
            connection.execute(
                "UPDATE runs SET status = %s, purpose = %s, finished_at = %s WHERE id = %s",
                (status, purpose, "now" if status in ("succeeded", "failed", "cancelled") else None, run.id),
            )
            if purpose != "label":
                listed.insert(0, {**job, "status": status, "id": run.id})

    for status, user, session in itertools.product([None, *get_args(Status)], [None, "kim"], [None, "a"]):
        found = []
        while page := client.runs(
            status=status, user=user, session=session, before=found[-1] if found else None, limit=3
        ):
            found += [each.id for each in page]
        assert found == [
            each["id"]
            for each in listed
            if status in (None, each["status"]) and session in (None, each["session"])
            if each["user"] == user or not (user or session)
        ]


def test_a_failed_runs_other_steps_leave_the_sweepers_way_and_go_on_at_a_retry(world):
    has_failed, specialists = Event(), itertools.count()

    def script(request):
        if is_supervisor(request):
            return "Done." if request.rounds else delegate("researcher", "researcher", "researcher")
        replies = [
            Reply(calls=call("echo", text="late").calls, until=has_failed),
            Reply("Late.", until=has_failed),
            Fault(400),
        ]
        return replies[number] if (number := next(specialists)) < len(replies) else "Found."

    def kinds(condition):
        return sorted(
            row.kind for row in world.sql(f"SELECT kind FROM steps WHERE run_id = %s AND {condition}", run.id)
        )

    run = world.client(script, solo=False).submit("Do it.")
    assert run.wait(60).status == "failed"
    has_failed.set()
    eventually(lambda: kinds("due_at IS NOT NULL") == ["execute", "route"])
    world.sql("UPDATE runs SET finished_at = finished_at - interval '1 h' WHERE id = %s", run.id)
    eventually(lambda: kinds("state = 'waiting'") == ["decide", "execute", "route"])

    run.retry()

    report = run.wait(60)
    # Two of the supervisor's, the three above, one after the tool's result, and the failed one again.
    assert (report.answer, len(report.calls)) == ("Done.", 7)
    world.assert_sound(report)
