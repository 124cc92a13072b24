"""Reviews that stop, overlap or cover only some of their files, and what they say of it."""

import json
import os

import openpyxl
import pytest

from tests.deployment import eventually
from tests.harness import HAIKU, runs_of_reviews
from tests.reviewers import asked, honest
from tests.simulator import Fault, Model
from tests.test_review import CONTRACT, FILLER, QUESTIONS, RIGHT, cells_of, many, sent, write
from uptier.store.packing import unpack


def refusing(words):
    return lambda request: Fault(400) if words in asked(request).text else honest(RIGHT)(request)


def review_command(world, folder, *options):
    (world.folder / "questions.json").write_text(json.dumps(QUESTIONS))
    return world.cli("review", folder, "--questions", "questions.json", *options)


@pytest.mark.parametrize("way", ["again", "retry"])
def test_a_stopped_review_does_not_pay_for_what_another_has_answered_since(world, way):
    client, folder = world.client(honest(RIGHT)), write(world, **many(2))
    stopped = client.review(folder, QUESTIONS[:3], budget_usd="0.000001")
    assert stopped.wait(60).waits_for == "budget"
    cells_of(client.review(folder, QUESTIONS))

    stopped.retry(budget_usd=1) if way == "retry" else client.review(folder, QUESTIONS[:3], budget_usd=1)

    assert (stopped.wait(60).status, stopped.show().cost_usd, len(sent(world))) == ("succeeded", 0, 2)


def test_a_failed_file_says_why_in_its_row_and_is_not_sent_again_once_it_is_replaced(world):
    client, folder = world.client(refusing("Copy 1")), write(world, **many(2))
    review = client.review(folder, QUESTIONS)
    assert review.wait(60).status == "failed"
    sound, failed = review.rows()
    assert (sound.problem, "refused the call (400)" in failed.problem) == (None, True)

    cells_of(client.review(write(world, c1=CONTRACT), QUESTIONS))

    assert [row.problem for row in review.rows()] == [None, None]
    assert sorted(each.status for each in runs_of_reviews(client)) == ["failed", "succeeded", "succeeded"]
    assert len(sent(world)) == 3


def test_economy_applies_to_what_a_stopped_review_has_left(world):
    client, folder = world.client(honest(RIGHT)), write(world)
    assert client.review(folder, QUESTIONS, budget_usd="0.000001").wait(60).status == "waiting"

    cells_of(client.review(folder, QUESTIONS, budget_usd=1, economy=True))

    assert len(world.sim.batches.all) == 1


def test_a_sample_says_so_and_a_file_name_need_not_be_utf_8(world):
    world.client(honest(RIGHT))
    folder = write(world, **many(3))
    (folder / os.fsdecode(b"a " + "계약".encode("cp949") + b".txt")).write_text(CONTRACT)

    done = review_command(world, folder, "--sample", 2, "--out", "out.xlsx")

    book = openpyxl.load_workbook(world.folder / "out.xlsx")
    assert (done.returncode, "a sample of 4 documents" in done.stderr) == (0, True)
    assert book["Review"]["A1"].value == "Sample: 2 of 4 documents"
    assert book["About"]["B2"].value == "Only 2 of 4 documents were reviewed."


def test_a_review_of_which_nothing_could_be_read_has_failed(world):
    report = world.client().review(write(world, a="", b=" "), QUESTIONS).wait(60)

    assert (report.status, report.message) == ("failed", "None of its files could be read.")


def test_a_review_that_waits_for_the_days_budget_says_so(own_world):
    world = own_world
    world.deployment.settings["tenants"] = {world.tenant: {"daily_budget_usd": 0.000001}}
    world.deployment.start()
    tiers = [world.claude("ONLY", HAIKU)]
    client = world.client(honest(RIGHT), tiers=tiers, tenants=world.deployment.settings["tenants"])

    done = review_command(world, write(world))

    assert (done.returncode, "`uptier budget USD`" in done.stderr, "--budget" in done.stderr) == (
        3,
        True,
        False,
    )
    client.budget(1)
    eventually(lambda: client.reviews.latest()[0].status == "succeeded")


def test_a_long_reading_takes_ever_more_lookups_at_a_time(world):
    world.sim.models["gemma"] = Model(context_tokens=1200)
    tier = world.openai("OWN", context_tokens=1200, max_output_tokens=200)
    client = world.client(honest({}), tiers=[tier])

    cells_of(client.review(write(world, a=FILLER * 2400), QUESTIONS[3:]))

    [lead] = (
        each.id for each in client.run(runs_of_reviews(client)[0].id).show().threads if each.agent == "review"
    )
    bodies = (
        json.loads(unpack(row.body))
        for row in world.sql("SELECT body FROM messages WHERE thread_id = %s", lead)
    )
    assert max(len(body.get("parts", ())) for body in bodies) > 20
