"""Runs that demand a shape of their answer."""

import json
from datetime import date, datetime, time, timedelta

import pytest
from pydantic import AnyUrl, BaseModel, Field, TypeAdapter

from tests.harness import call, tiers_and_reasons
from uptier.errors import RefusedError
from uptier.shapes import faults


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


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        (datetime, "2026-03-01T09:30:00+09:00", "last Tuesday"),
        (date, "2026-03-01", "2026-02-30"),
        (time, "00:00:00", "noon"),
        (timedelta, "P30D", "a month"),
        (AnyUrl, "https://example.com/a", "see the website"),
    ],
)
def test_text_that_its_type_cannot_read_does_not_match(kind, right, wrong):
    schema = TypeAdapter(kind | None).json_schema()

    assert (faults(schema, right), faults(schema, None)) == (None, None)
    assert wrong in faults(schema, wrong)


def test_every_price_is_a_multiple_of_a_cent():
    draft = "http://json-schema.org/draft-07/schema#"
    schema = {"$schema": draft, "multipleOf": 0.01, "items": {"$ref": "#"}}

    assert faults(schema, [cents / 100 for cents in range(-5, 2000)]) is None
    assert faults(schema, [19.995]) == "at $[0], 19.995 is not a multiple of 0.01"


def test_an_open_fence_and_endless_blank_lines_are_no_answer_even_to_an_empty_schema(world):
    client = world.client(one_after_another("```json" + "\n" * 8000 + "{", "```json\r\n[1]\r\n```"))

    assert client.submit("Read.", answer_schema={}).wait(60).answer == "[1]"


def doubling(depth):
    levels = {f"d{each}": {"allOf": [{"$ref": f"#/$defs/d{each + 1}"}] * 2} for each in range(depth)}
    return {"$ref": "#/$defs/d0", "$defs": levels | {f"d{depth}": {}}}


@pytest.mark.parametrize(
    ("schema", "why"),
    [({"pattern": "^(a+)+$"}, "took over"), (doubling(60), "took over"), ({"$ref": "#"}, "without end")],
)
def test_a_schema_that_would_take_for_ever_is_given_up(monkeypatch, schema, why):
    monkeypatch.setattr("uptier.shapes.MAX_SECONDS", 0.3 if why == "took over" else 10)

    with pytest.raises(RefusedError, match=why):
        faults(schema, "a" * 60 + "!")

    monkeypatch.undo()
    assert faults({"type": "string"}, "a") is None
