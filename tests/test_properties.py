"""Properties of the parsers and of the routing policy, over generated input."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uptier.documents.attachments import read_attachment
from uptier.errors import RefusedError
from uptier.intake import jobs_from_file
from uptier.ladder import build_ladder
from uptier.providers.base import CallReader
from uptier.providers.openai import Assembly
from uptier.routing.evidence import Demand
from uptier.routing.policy import Standing
from uptier.transcript import Transcript
from uptier_schemas.base import storable
from uptier_schemas.config import Config
from uptier_schemas.messages import AssistantMessage, parse_message
from uptier_schemas.snapshot import Agent, Snapshot

any_text = st.text(st.characters(exclude_categories=()) | st.sampled_from("\0\ud800\udfff"), max_size=30)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
arguments = st.dictionaries(st.text(max_size=5), json_values, max_size=3)


@given(any_text)
def test_cleaned_text_can_be_stored_and_cleaning_it_again_changes_nothing(text):
    cleaned = storable(text)

    assert b"\0" not in cleaned.encode()
    assert storable(cleaned) == cleaned


@given(arguments, st.booleans())
def test_valid_arguments_arrive_exactly(value, escaped):
    call = CallReader(Transcript()).read("id", "tool", json.dumps(value, ensure_ascii=escaped))

    assert (call.arguments, call.malformed) == (value, None)


hostile = st.sampled_from(['{"a": NaN}', '{"a": 1e999}', '{"a": "\\ud800"}', '{"a":' * 190 + "1" + "}" * 190])
cut_short = st.tuples(arguments.map(json.dumps), st.integers(1, 40)).map(lambda pair: pair[0][: pair[1]])


@given(
    st.lists(st.tuples(any_text | st.just("call_0_1"), any_text, any_text | cut_short | hostile), max_size=5)
)
def test_whatever_a_model_sends_can_be_stored_and_replayed(raw_calls):
    reader = CallReader(Transcript())
    message = AssistantMessage(parts=tuple(reader.read(*raw) for raw in raw_calls))

    assert parse_message(message.model_dump_json()) == message
    assert len({call.id for call in message.calls}) == len(raw_calls)
    assert all(
        re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for call in message.calls for name in (call.id, call.name)
    )


@given(
    st.lists(arguments.map(json.dumps), max_size=3),
    st.sampled_from(["numbered", "all zero", "none"]),
    st.integers(1, 9),
)
def test_tool_calls_are_put_together_however_the_server_cuts_and_numbers_them(raws, numbering, size):
    stream = Assembly()
    for number, raw in enumerate(raws):
        index = {"numbered": {"index": number}, "all zero": {"index": 0}, "none": {}}[numbering]
        pieces = [{"id": f"id{number}", "function": {"name": "tool"}}]
        pieces += [{"function": {"arguments": raw[at : at + size]}} for at in range(0, len(raw), size)]
        for piece in pieces:
            stream.add({"choices": [{"delta": {"tool_calls": [piece | index]}}]})

    assert [call.arguments for call in stream.calls] == raws


tasks = st.sampled_from(
    ["Summarise it.", "계약서를 요약해 주세요", 'Say "hi", [ok]\nthen stop', "5억 원 / 3"]
)


@settings(max_examples=60)
@given(
    st.lists(tasks, min_size=1, max_size=4),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp949"]),
    st.sampled_from(["\n", "\r\n", "\n\n", "\r", "array"]),
    st.sampled_from(["task", "Task", " TASK "]),
)
def test_a_jobs_file_reads_the_same_however_it_was_saved(tmp_path_factory, wanted, encoding, between, field):
    jobs = [{field: task} for task in wanted]
    lines = [json.dumps(job, ensure_ascii=False) for job in jobs]
    text = json.dumps(jobs, ensure_ascii=False, indent=2) if between == "array" else between.join(lines)
    path = tmp_path_factory.getbasetemp() / "jobs.jsonl"
    path.write_bytes(text.encode(encoding))

    try:
        assert [job.task for job in jobs_from_file(path, {}, None)] == wanted
    except RefusedError as error:  # a few characters may not be enough to tell
        assert encoding == "cp949" and "Save it as UTF-8" in str(error)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"task": "a"}\n\n{"task": "b"\n', "line 3: not valid JSON"),
        ('{"task": "a"}\n"b"', "line 2: a job is an object"),
        ('{"task": "a"}\n{"tsak": "b"}', "line 2: Unknown field 'tsak'. Did you mean 'task'"),
        ('{"task":' + "[" * 100_000, "line 1: not valid JSON"),
        ("\n", "holds no jobs"),
    ],
    ids=range(5),
)
def test_a_bad_jobs_file_names_the_line(tmp_path, text, message):
    (tmp_path / "jobs.jsonl").write_text(text)

    with pytest.raises(RefusedError, match=message):
        jobs_from_file(tmp_path / "jobs.jsonl", {}, None)


@pytest.mark.parametrize(
    ("text", "encodings"),
    [
        ("제3조 대금은 5억 원이다.\n", ["utf-8", "utf-8-sig", "utf-16", "cp949"]),
        ("The café charged £40 and €12 for “extras”.\n", ["utf-8", "utf-16", "cp1252"]),
        ("±§¶ ┌─┬─┐ ∑∫√ ①②③ ★☆ \x1b[31mred\x1b[0m\n", ["utf-8", "utf-16"]),
        ("", ["utf-8"]),
    ],
)
def test_an_attachment_reads_the_same_however_it_was_saved(tmp_path, text, encodings):
    for encoding in encodings:
        (tmp_path / "note.txt").write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert read_attachment(tmp_path / "note.txt") == ("note.txt", text), encoding


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Price \uffe61000", "cp949"), ("合同 甲方 乙方 签订日期", "gbk"), ("Договор поставки", "cp1251")],
)
def test_an_attachment_in_a_doubtful_encoding_is_refused_and_not_garbled(tmp_path, text, encoding):
    (tmp_path / "note.txt").write_bytes(text.encode(encoding))

    with pytest.raises(RefusedError, match="Save it as UTF-8"):
        read_attachment(tmp_path / "note.txt")


def test_a_jobs_files_and_mark_are_added_to_the_commands(tmp_path):
    (tmp_path / "jobs.jsonl").write_text('{"task": "a", "files": ["own.txt"], "local_only": false}')

    [job] = jobs_from_file(
        tmp_path / "jobs.jsonl", {"files": [tmp_path / "policy.txt"], "local_only": True}, None
    )
    assert ([file.name for file in job.files], job.local_only) == (["policy.txt", "own.txt"], True)


@st.composite
def standings(draw):
    rungs = draw(st.lists(st.tuples(st.booleans(), st.sampled_from([1000, 10_000])), min_size=1, max_size=4))
    free = {
        "provider": "openai",
        "base_url": "http://127.0.0.1:1",
        "model": "m",
        "price": {"input": 0, "output": 0},
    }
    tiers = [
        {**free, "name": f"T{n}", "local": local, "context_tokens": size}
        for n, (local, size) in enumerate(rungs)
    ]
    rank = st.integers(0, len(tiers) - 1)
    agent = Agent(name="a", prompt="p", tools={}, min_tier=draw(rank))
    snapshot = Snapshot(
        team="t",
        tiers=build_ladder(Config(tiers=tiers)),
        agents={"a": agent},
        lead="a",
        lock_scope="agent",
        page_chars=1,
    )
    return Standing(snapshot, "a", {"a": draw(rank)}, draw(st.none() | rank), draw(st.booleans()))


@settings(max_examples=300)
@given(standings(), st.integers(0, 5), st.sampled_from([10, 5000, 50_000]))
def test_the_policy_takes_the_cheapest_tier_that_breaks_no_rule(standing, demanded, tokens):
    tiers, floor = standing.snapshot.tiers, max(standing.lock, standing.snapshot.agents["a"].min_tier)
    lawful = [
        rank
        for rank, tier in enumerate(tiers)
        if rank >= standing.lock and (tier.local or not standing.local_only) and tokens < tier.context_tokens
        if standing.pin is None or standing.pin == rank >= floor
    ]
    try:
        choice = standing.choose([Demand(demanded, "why")], tokens)
    except RefusedError:
        choice = None

    enough = [rank for rank in lawful if rank >= max(demanded, floor)]
    assert (choice and choice.tier) == (min(enough) if enough else max(lawful, default=None))
