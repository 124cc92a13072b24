"""Runs that demand a shape of their answer."""

import json
from datetime import date

import pytest
from pydantic import BaseModel, Field

from tests.harness import call, tiers_and_reasons
from uptier.errors import RefusedError


class Party(BaseModel):
    name: str


class Deal(BaseModel):
    parties: list[Party]
    signed: date
    price: float = Field(gt=0)


RIGHT = '{"parties": [{"name": "가나"}], "signed": "2026-03-01", "price": 1.5}'


def one_after_another(*replies):
    left = list(replies)
    return lambda request: left.pop(0)


@pytest.mark.parametrize(
    "wrong", ["It is cheap.", RIGHT.replace("1.5", "-1"), RIGHT.replace("03-01", "13-01")]
)
def test_a_wrong_answer_is_corrected_one_tier_up_and_a_fence_is_removed(world, wrong):
    client = world.client(one_after_another(wrong, f"Here:\n```json\n{RIGHT}\n```"))

    report = client.submit("Read the deal.", answer_schema=Deal).wait(60)

    assert (report.answer, report.answer_as(Deal).signed) == (RIGHT, date(2026, 3, 1))
    assert tiers_and_reasons(report)[1:] == [("ADVANCED", "answer does not match its schema")]
    first, second = world.sim.requests
    assert ('"signed"' in first.user_texts[0], wrong in second.user_texts[-1]) == (True, True)
    world.assert_sound(report)


def test_a_run_never_succeeds_with_another_shape(world):
    stubborn = world.client(lambda request: "[]").submit("Read.", answer_schema=Deal).wait(60)
    client = world.client(lambda request: call("now"), caps={"model_calls": 2})
    capped = client.submit("Read.", answer_schema=Deal).wait(60)

    assert [(each.error.code, each.answer) for each in (stubborn, capped)] == [("invalid_answer", None)] * 2
    assert (len(stubborn.calls), "cap" in capped.error.message) == (4, True)


def test_in_a_fixed_order_the_last_agent_is_held_to_it(world):
    teams = {"default": {"agents": ["coder", "reviewer"], "fixed_order": True}}
    world.client(one_after_another("A draft.", "Prose.", "[1, 2]"), teams=teams)
    (world.folder / "shape.json").write_text(json.dumps({"type": "array", "items": {"type": "integer"}}))

    assert world.cli("run", "Count.", "--schema", "shape.json").stdout == "[1, 2]\n"


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        ({"type": "text"}, "not valid"),
        ({"items": {"$ref": "http://127.0.0.1:1/other.json"}}, "not a part of it"),
        ({"$ref": "#/$defs/Missing"}, "not a part of it"),
        ({"description": "x" * 100_000}, "limit"),
        (object(), "JSON schema"),
    ],
)
def test_a_schema_that_cannot_be_used_is_refused_at_once(world, schema, why):
    with pytest.raises(RefusedError, match=why):
        world.client().submit("Read.", answer_schema=schema)
