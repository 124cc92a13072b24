"""Reviews through Message Batches."""

from tests.deployment import eventually
from tests.harness import HAIKU, SONNET, runs_of_reviews
from tests.reviewers import by_model, found, honest, saying
from tests.simulator import Fault
from tests.test_review import QUESTIONS, RIGHT, cells_of, many, write


def test_it_costs_half_and_second_looks_are_batched_too(world):
    script = by_model({HAIKU: saying({**RIGHT, "Law": found("Texas")}), SONNET: honest(RIGHT)})
    client, folder = world.client(script), write(world, **many(3))
    usual = client.review(folder, QUESTIONS, user="a").wait(60)

    review = client.review(folder, QUESTIONS, user="b", economy=True)

    assert (cells_of(review)["Law"].tier, review.show().cells) == ("ADVANCED", usual.cells)
    assert review.show().cost_usd == usual.cost_usd / 2 == world.sim.bill() / 3
    assert sum(len(each.requests) for each in world.sim.batches.all.values()) == 6
    left = "SELECT 1 FROM (SELECT tier FROM batch_entries UNION SELECT tier FROM batches) t WHERE tier ~ %s"
    eventually(lambda: world.sql(left, f'"{world.sim.url}"') == [])


def test_an_expired_or_overloaded_request_goes_again_and_a_refused_one_fails_alone(world):
    faults = [Fault(400, message="No."), Fault(529)]
    client = world.client(lambda request: faults.pop(0) if faults else honest(RIGHT)(request))
    world.sim.batches.expiries = 1

    report = client.review(write(world, **many(4)), QUESTIONS, economy=True).wait(60)

    assert (report.status, report.documents_done, report.cost_usd) == ("failed", 3, world.sim.bill())


def test_cancelling_stops_the_batch_and_releases_what_was_reserved(world):
    world.sim.batches.held = True
    client = world.client(honest(RIGHT))
    review = client.review(write(world), QUESTIONS, economy=True)
    eventually(lambda: world.sim.batches.all)
    assert runs_of_reviews(client)[0].cost_usd > review.progress().cost_usd == 0

    review.cancel()

    eventually(lambda: runs_of_reviews(client)[0].cost_usd == 0)
    assert [each.is_cancelled for each in world.sim.batches.all.values()] == [True]


def test_batches_outlast_the_workers_and_a_lost_acceptance_and_hold_no_place(own_world):
    world, batches = own_world, own_world.sim.batches
    world.deployment.settings["workers"] |= {"max_active_runs": 2, "model_timeout_seconds": 1.5}
    batches.held, batches.lost_answers = True, 1
    review = world.client(honest(RIGHT)).review(write(world, **many(6)), QUESTIONS, economy=True)
    world.deployment.start()
    eventually(lambda: sum(len(each.requests) for each in batches.all.values()) == 6)

    world.deployment.kill(*world.deployment.processes)
    world.deployment.redis.flushdb()
    batches.held = False
    world.deployment.start()

    report = review.wait(60)
    assert (report.status, report.cells["found"], report.cost_usd) == ("succeeded", 18, world.sim.bill())
    assert sum(len(each.requests) for each in batches.all.values()) == 6
