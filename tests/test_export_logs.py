"""Other systems' logs come out as sound threads, with each call once."""

import gzip
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.logs import Step, Use, anthropic, assistant, exchanges, flat, jsonl, openai, tool, user
from uptier.errors import RefusedError
from uptier.routing.pipeline.logs import lines as log_lines
from uptier.routing.pipeline.logs.merging import logged_recordings
from uptier.routing.pipeline.samples import samples_of
from uptier.routing.pipeline.tally import Tally
from uptier.transcript import Transcript
from uptier_schemas.config import Config
from uptier_schemas.messages import AssistantMessage, ToolResult

CONFIG = Config(
    tiers=[
        {"name": "STANDARD", "provider": "anthropic", "model": "claude-haiku-5-5"},
        {"name": "ADVANCED", "provider": "anthropic", "model": "claude-sonnet-5-6"},
    ]
)
QUOTES = (Use("a", "quote", {"Symbol": "삼성"}, "71,000원"), Use("b", "quote", {"Symbol": "LG"}, "90,000원"))
STEPS = [
    Step("삼성전자와 엘지의 오늘 주가를 알려 주세요.", "", QUOTES),
    Step(None, "엘지가 더 비쌉니다."),
    Step("고맙습니다. 내일도 부탁드립니다.", "네, 알겠습니다."),
]


class Log:
    def __init__(self, folder):
        self.path, self.tally = folder / "log.jsonl", Tally()

    def recordings(self, lines=None, **selection):
        if lines is not None:
            self.path.write_text("\n".join(map(json.dumps, lines)))
        return list(logged_recordings([self.path], CONFIG, tally=self.tally, **selection))

    def samples(self, lines=None, **selection):
        return [sample for each in self.recordings(lines, **selection) for sample in samples_of(each)]

    def thread(self, *messages):
        [recording] = self.recordings([{"messages": messages}])
        return [shown(message) for message in recording.messages]


def shown(message):
    if isinstance(message, AssistantMessage):
        return (message.text, *(f"{call.id} {call.name} {call.arguments}" for call in message.calls))
    return f"{message.call_id}: {message.text}" if isinstance(message, ToolResult) else message.text


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)


def test_a_conversation_keeps_its_own_id_and_gets_readable_ones(log):
    spec = {"name": "quote", "description": "A price.", "parameters": {"type": "object"}}
    line = {"id": "c-7", "messages": openai(STEPS), "tools": [{"type": "function", "function": spec}]}

    assert [(each.id, each.run, each.session, each.trigger) for each in log.samples([line])] == [
        ("c-7.1.0", "c-7#1", "c-7", "USER"),
        ("c-7.4.0", "c-7#1", "c-7", "TOOL_RESULT"),
        ("c-7.6.0", "c-7#2", "c-7", "USER"),
    ]
    [recording] = log.recordings()
    assert recording.agent.prompt == "Be brief."
    assert recording.agent.tools["quote"].model_dump(include=set(spec)) == spec
    assert log.tally == Tally()


words = st.text('ab 가{["\n', max_size=6).map(lambda text: f"w{text}w")
arguments = st.dictionaries(st.sampled_from(["q", "Name", "input"]), words | st.integers(), max_size=2)
rounds = st.tuples(words | st.just(""), st.lists(st.tuples(arguments, words), min_size=1, max_size=3))
turns = st.lists(st.tuples(words, st.lists(rounds, max_size=3), words), min_size=1, max_size=3)


@settings(max_examples=25)
@given(turns, st.randoms(use_true_random=False))
def test_every_form_of_a_conversation_gives_the_same_samples(tmp_path_factory, turns, random):
    log, steps = Log(tmp_path_factory.mktemp("log")), []
    for request, tool_rounds, answer in turns:
        for place, (text, uses) in enumerate([*tool_rounds, (answer, [])]):
            made = tuple(Use(f"c{len(steps)}_{n}", "find", *use) for n, use in enumerate(uses))
            steps.append(Step(None if place else request, text, made))

    expected = log.samples([{"session_id": "s", "messages": openai(steps)}])

    assert [each.reply.text for each in expected] == [step.text for step in steps]
    assert log.samples([{"session_id": "s", **anthropic(steps)}]) == expected
    for lines in (flat(steps, "s"), exchanges(openai(steps), session_id="s")):
        found = log.samples(random.sample(lines, len(lines)))
        assert [each.model_copy(update={"logged_seq": None}) for each in found] == expected


anything = st.one_of(
    st.builds(user, st.sampled_from(["", "Hi"])),
    st.just({"role": "system", "content": "Mind."}),
    st.builds(tool, st.sampled_from([None, "a", "b", "c"]), st.just("done")),
    st.builds(
        lambda text, ids: assistant(text, *((id_, "f", "{}") for id_ in ids)),
        st.sampled_from([None, "So."]),
        st.lists(st.sampled_from([None, "a", "b", "no good"]), max_size=3),
    ),
)


@settings(max_examples=100)
@given(st.lists(anything, max_size=10))
def test_messages_in_any_order_make_a_sound_thread(tmp_path_factory, messages):
    for recording in Log(tmp_path_factory.mktemp("log")).recordings([{"messages": messages}]):
        assert recording.messages[0].role == "user"
        asked, owed = [], []
        for message in recording.messages:
            if isinstance(message, ToolResult):
                assert message.call_id == owed.pop(0)
                continue
            assert owed == []
            owed = [call.id for call in message.calls] if isinstance(message, AssistantMessage) else []
            asked += owed
        assert len(Transcript(recording.messages).call_ids) == len(asked)
        assert len(list(samples_of(recording))) == len(recording.calls)


def test_a_gateways_lines_join_into_sessions_without_ids(log):
    first, second = exchanges(openai(STEPS)), exchanges([user("Other."), assistant("Yes.")])
    for number, line in enumerate(first):
        line["request"]["messages"][0] = {"role": "system", "content": f"It is {number} o'clock."}
    again = {**first[2], "response": {"choices": [{"message": assistant("Once more.")}]}}
    before = log.samples([first[0], *second, first[1]])

    samples = log.samples([first[0], *second, first[1], first[2], first[1], again])

    name, other = before[0].session, before[-1].session
    assert name != other
    assert [(each.id, each.session, each.reply.text) for each in samples] == [
        (f"{name}.1.0", name, ""),
        (f"{name}.4.0", name, "엘지가 더 비쌉니다."),
        (f"{name}.6.0", name, "네, 알겠습니다."),
        (f"{other}.1.0", other, "Yes."),
        (f"{name}~2.6.0", name, "Once more."),
    ]
    assert log.tally.skipped == {"a repeat of an earlier line": 1}


def test_a_reply_that_is_echoed_differently_stays_in_its_session(log):
    first, *later = exchanges(openai(STEPS))
    first["response"] = {"choices": [{"message": assistant("Let me see.", ("x", "quote", "{}"))}]}
    samples = log.samples([first, *later])
    assert (len(samples), len({each.session for each in samples})) == (3, 1)


def test_examples_in_a_prompt_are_no_calls_and_join_no_sessions(log):
    shots = [user("2+2"), assistant("4")]
    samples = log.samples([exchanges([*shots, user(sum_), assistant("6")])[-1] for sum_ in ("3+3", "1+5")])
    assert ([each.seq for each in samples], len({each.session for each in samples})) == ([3, 3], 2)


def test_a_conversation_logged_as_it_grows_comes_out_once(log):
    messages = openai(STEPS)
    whole = log.samples([{"messages": messages}])
    assert log.samples([{"messages": messages[:end]} for end in (3, 5, 6, 8)]) == whole


def test_a_batchs_files_are_joined_and_their_facts_kept(log):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 900, "output_tokens": 7}
    claude = {**assistant("Hi."), "model": "anthropic/claude-haiku-5-5-20261001", "usage": usage}
    gpt = {"model": "gpt-5", "created": 1_700_000_000, "usage": {"prompt_tokens": 30, "completion_tokens": 2}}
    lines = [
        {"custom_id": "b", "response": {"body": {**gpt, "choices": [{"message": assistant("Ho.")}]}}},
        {"custom_id": "a", "params": {"messages": [user("A")]}},
        {"custom_id": "b", "body": {"messages": [user("B")]}},
        {"custom_id": "a", "result": {"type": "succeeded", "message": claude}},
        {"custom_id": "c", "body": {"messages": [user("C")]}},
    ]

    assert [
        (e.session, e.query, e.cheap, e.at, e.prompt_tokens, e.output_tokens) for e in log.samples(lines)
    ] == [
        ("b", "B", None, datetime.fromtimestamp(1_700_000_000, UTC), 30, 2),
        ("a", "A", True, None, 910, 7),
    ]
    assert log.tally.skipped == {"half of a batch's request and response": 1}
    with pytest.raises(RefusedError, match=r"line 6: its custom_id is also at .*line 5"):
        log.samples([*lines, {"custom_id": "c", "body": {"messages": [user("D")]}}])


def test_flat_records_need_no_ids_and_no_order(log):
    said = [
        ("user", "Prices?"),
        ("tool_call", '{"name": "quote", "arguments": {"of": "A"}}'),
        ("Tool-Call", "news about A"),
        ("TOOL", [{"type": "file", "size": 3}]),
        ("TOOL", '[{"type": "text", "text": "None."}]'),
        ("ASSISTANT", "One more."),
        ("TOOL_RESULT", 42),
        ("ASSISTANT", "Done."),
    ]
    records = [
        {"SessionId": session, "Seq": kind(seq), "Role": role, "Content": content}
        for seq, (role, content) in enumerate(said, 7)
        for session, kind in ((1, int), ("two", str))
    ]

    two, one = log.recordings(records[::-1])

    assert (one.session, two.session, one.messages) == ("1", "two", two.messages)
    assert [each.logged_seq for each in one.calls] == [8, 12, 14]
    assert [shown(message) for message in one.messages] == [
        "Prices?",
        ("", "call_0_0 quote {'of': 'A'}", "call_0_1 tool {'input': 'news about A'}"),
        'call_0_0: [{"type": "file", "size": 3}]',
        "call_0_1: None.",
        ("One more.", "call_0_2 tool {}"),
        "call_0_2: 42",
        ("Done.",),
    ]


def test_what_real_logs_get_wrong_is_repaired_and_reported(log):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    assert log.thread(
        assistant("Welcome!"),
        user([{"type": "text", "text": "a\0b\ud800"}, picture]),
        assistant(None, ("x", "files.read", '{"cut": '), ("y", "f", "")),
        tool("nobody's", "stray"),
        tool("y", "first"),
        assistant(None, ("y", "f", "{}")),
        user("Well?"),
        tool("y", "late"),
        assistant(None, ("z", "f", "{}")),
    ) == [
        "a\ufffdb\ufffd\n\n[image]",
        ("", "x files_read {}", "y f {}"),
        "x: No result was logged.",
        "y: first",
        ("", "call_0_2 f {}"),
        "call_0_2: late",
        "Well?",
        ("", "z f {}"),
    ]
    assert len(log.tally.repaired) == 4
    assert set(log.tally.first_seen.values()) == {f"{log.path}, line 1"}


def test_tools_with_korean_names_stay_apart(log):
    reply = assistant(None, ("a", "매수", "{}"), ("b", "매도", "{}"))
    [recording] = log.recordings(
        [{"messages": [user("x"), reply], "tools": [{"name": "매수"}, {"name": "매도"}]}]
    )
    assert [call.name for call in recording.messages[1].calls] == list(recording.agent.tools)
    assert len(recording.agent.tools) == 2


def test_a_failed_result_is_marked(log):
    line = anthropic(STEPS)
    line["messages"][2]["content"][0]["is_error"] = True
    [recording] = log.recordings([line])
    assert [message.problem for message in recording.messages[2:4]] == [None, "failed"]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ({"event": "start"}, "no `messages` and no `role`"),
        ({"messages": [{"role": "narrator", "content": "x"}]}, "the unknown role 'narrator'"),
        ({"messages": [{"role": "user", "parts": ["x"]}]}, "a message with no content"),
        ({"messages": [user([{"toolResult": {}}])]}, "a content block with no type"),
        ({"messages": [user("x")]}, "no reply to a request"),
        ({"messages": [user("x")], "response": {"error": "429"}}, "a response that is an error"),
        ({"seq": 1, **user("x")}, "a record with no `session_id`"),
        ({"session_id": "s", "seq": "last", **user("x")}, "a `seq` that is not a number"),
        ({"session_id": "s", "seq": 1, **user("x")}, "a session in which two messages have one `seq`"),
        ({"session_id": "s", **user("x")}, "a session in which only some records have a `seq`"),
    ],
)
def test_what_cannot_be_read_is_skipped_with_its_line(log, line, reason):
    records = flat(STEPS, "s")
    assert len(log.samples([*records, line])) == (0 if "session_id" in line else 3)
    [remark] = log.tally.remarks()
    assert remark.startswith(f"Skipped 1: {reason}")
    assert remark.endswith(f"log.jsonl, line {len(records) + 1}).")


def test_local_only_sticks_to_the_session_whatever_is_selected(log):
    lines = exchanges(openai(STEPS), user="kim")
    for day, line in enumerate(lines, 1):
        line["timestamp"] = f"2026-03-0{day}T12:00:00Z"
    lines[0]["metadata"] = {"local_only": "TRUE"}
    lines.append({"messages": [user("x"), assistant("y")], "local_only": "false"})
    everything = log.samples(lines)

    assert [each.local_only for each in everything] == [True, True, True, False]
    assert log.samples(since=datetime(2026, 3, 2, tzinfo=UTC)) == everything[1:3]
    assert log.samples(user="kim") == everything[:3]


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("bom.jsonl", lambda lines: jsonl(lines).replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("wide.jsonl", lambda lines: jsonl(lines).encode("utf-16")),
        ("korean.jsonl", lambda lines: jsonl(lines).encode("cp949")),
        ("array.json", lambda lines: json.dumps(lines, indent=2).encode()),
        ("day/packed.jsonl.gz", lambda lines: gzip.compress(jsonl(lines).encode())),
    ],
)
def test_a_log_reads_the_same_however_it_was_saved(log, tmp_path, name, saved):
    expected = log.samples(flat(STEPS, "s"))
    log.path = tmp_path / "folder"
    (log.path / "day").mkdir(parents=True)
    (log.path / "README.md").write_text("Our logs.")
    (log.path / name).write_bytes(saved(flat(STEPS, "s")))
    assert log.samples() == expected


def test_a_damaged_or_oversized_file_is_refused(log, monkeypatch):
    for text, why in (('{}\n{"messages": [', "line 2: not valid JSON"), ('{"a":' * 100_000, "too deep")):
        log.path.write_text(text)
        with pytest.raises(RefusedError, match=why):
            log.samples()
    monkeypatch.setattr(log_lines, "MAX_LOG_BYTES", 1_000_000)
    log.path, packed = log.path.with_suffix(".gz"), gzip.compress(b" " * 1_000_001)
    for data, why in ((packed, "over the limit of 1 MB"), (packed[:50], "ended before")):
        log.path.write_bytes(data)
        with pytest.raises(RefusedError, match=why):
            log.samples()
