"""A tenant's budget for a day."""

from decimal import Decimal

from tests.deployment import eventually
from tests.harness import HAIKU, delegate, in_turn, team
from tests.simulator import Reply


def test_parallel_runs_on_two_workers_stop_at_it_and_go_on_when_it_is_raised_or_the_day_ends(own_world):
    world, limit_usd = own_world, Decimal("0.004")
    tenants = {world.tenant: {"daily_budget_usd": float(limit_usd), "time_zone": "Asia/Seoul"}}
    world.deployment.settings["tenants"] = tenants
    world.deployment.start("worker", "worker.2", "beat")
    script = team(in_turn(delegate("coder", "reviewer"), "Done."), lambda request: Reply("x" * 3000))
    settings = {"solo": False, "tiers": [world.claude("ONLY", HAIKU, max_output_tokens=800)]}
    client = world.client(script, tenants=tenants, **settings)
    runs = client.submit_many({"task": f"Job {number}."} for number in range(12))

    def settled():
        eventually(lambda: not world.sql("SELECT 1 FROM steps WHERE due_at IS NOT NULL"), 90)
        return [each.show() for each in runs]

    waiting = [each for each in settled() if each.status == "waiting"]
    assert {question.reason for each in waiting for question in each.waiting_for} == {"daily_budget"}
    assert limit_usd / 2 < world.sim.bill() == client.budget().cost_usd <= limit_usd

    (world.folder / "suite.yaml").write_text("- task: Say yes.\n  expected: Yes\n")
    assert (
        "daily budget is spent"
        in world.cli("eval", "suite.yaml", "--budget", "1", "--allow-side-effects").stderr
    )

    assert world.cli("budget", "0.008").returncode == 0
    eventually(lambda: world.sim.bill() > limit_usd)
    assert "waiting" in [each.status for each in settled()]
    assert world.sim.bill() <= 2 * limit_usd

    for _ in range(3):  # days go by
        world.sql("UPDATE calls SET started_at = started_at - interval '1 day'; DELETE FROM budgets")
        bill = world.sim.bill()
        eventually(
            lambda bill=bill: world.sim.bill() > bill or all(each.status == "succeeded" for each in runs)
        )
        settled()
    assert {each.wait(60).answer for each in runs} == {"Done."}
    assert world.client(tenant="another", **settings).submit("Job.").wait(60).answer == "Done."
