"""Users' tools in their killable processes, large results, and attached files."""

import re
import unicodedata
from typing import Annotated, Literal

import psutil
import pytest
from pydantic import Field

from tests import sample_tools
from tests.deployment import eventually
from tests.harness import call, delegate, in_turn, team
from tests.simulator import Call, Reply
from uptier import ToolContext, tool
from uptier.errors import ConfigError, RefusedError


def result_of(world, reply, **submit):
    world.client(in_turn(reply, "Done.")).submit("Do it.", **submit).wait(60)
    return world.sim.requests[-1].last_results[0]


def test_a_typed_function_becomes_a_schema_and_stays_callable():
    @tool
    def quote(
        schema: Annotated[str, Field(description="A market.")],
        context: ToolContext,
        side: Literal["bid", "ask"] = "bid",
    ) -> float:
        """Latest price."""
        return 1.5

    assert quote("KRX", None) == 1.5
    assert (quote.spec.name, quote.spec.description, quote.spec.repeatable) == (
        "quote",
        "Latest price.",
        False,
    )
    assert quote.spec.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["schema"],
        "properties": {
            "schema": {"type": "string", "description": "A market."},
            "side": {"type": "string", "enum": ["bid", "ask"], "default": "bid"},
        },
    }


def untyped(symbol): ...
def variadic(*symbols: str): ...
def opaque(process: psutil.Process): ...
def 시세(symbol: str): ...


@pytest.mark.parametrize("function", [untyped, variadic, opaque, 시세])
def test_a_function_that_cannot_be_a_tool_is_named(function):
    with pytest.raises(ConfigError, match=function.__name__):
        _ = tool(function).spec


def test_an_async_tool_gets_converted_arguments_and_its_context(world):
    result = result_of(world, call("check", booking={"day": "2027-01-04", "seats": "2"}), user="kim")

    assert result.text == '{"weekday":"Monday","seats":2,"user":"kim"}'


def test_the_model_is_told_what_was_wrong(world):
    invalid = result_of(world, call("check", booking={"day": "soon", "seats": 2}))
    raised = result_of(world, call("broken"))

    assert invalid.is_error and invalid.text.startswith("Invalid arguments for check. booking.day:")
    assert (raised.is_error, raised.text) == (True, "RuntimeError: the feed is down")


def test_a_tool_that_holds_the_gil_is_killed_at_its_time_out(world):
    result = result_of(world, call("spin", journal=str(world.journal)))

    [effect] = world.effects()
    assert (result.is_error, result.text) == (True, "spin gave no result: it was stopped after 0.5 s.")
    assert not psutil.pid_exists(effect["pid"])


def test_a_tool_that_kills_its_process_is_tried_a_few_times_under_one_key(world):
    result = result_of(world, call("crash", journal=str(world.journal)))

    assert result.text == "crash gave no result: its process died with code 7."
    assert (len(world.effects()), len({effect["key"] for effect in world.effects()})) == (3, 1)


def test_a_side_effect_that_times_out_waits_for_a_person(world):
    late = call("send_in_a_hurry", journal=str(world.journal), gate=str(world.folder / "never"))
    run = world.client(in_turn(late, "Done.")).submit("Do it.")

    [question] = run.wait().waiting_for
    assert (question.reason, question.tool) == ("outcome_unknown", "send_in_a_hurry")
    with pytest.raises(RefusedError, match="uptier approve"):
        run.retry()
    run.reject()
    assert (run.wait().answer, len(world.effects())) == ("Done.", 1)
    with pytest.raises(RefusedError, match="no tool call that waits"):
        run.approve()


def test_a_huge_result_is_stored_whole_and_can_be_paged_and_searched(world):
    def script(request):
        if not request.rounds:
            return call("haystack", lines=300_000)
        name, offset = re.search(r'name="(\S+)" and offset=(\d+)', request.results[0].text).groups()
        reads = [
            Call("read_result", {"name": name, **more})
            for more in ({"offset": int(offset)}, {"search": "THE  바늘"})
        ]
        return "Done." if request.rounds == 2 else Reply(calls=reads)

    report = world.run(script)

    whole = sample_tools.haystack(300_000)
    preview, second_page, found = (result.text for result in world.sim.requests[-1].results)
    assert len(whole) > 5_000_000
    assert preview.partition("\n[Characters")[0] + second_page.partition("\n[Characters")[0] == whole[:40_000]
    assert "line 299992 of straw\nthe 바늘 is here" in found
    [stored] = world.sql(
        "SELECT string_agg(text, '' ORDER BY chunk) AS text FROM texts WHERE session_id = %s", report.session
    )
    assert stored.text == whole


def test_any_text_can_be_saved_and_is_cleaned_before_the_model_sees_it(world):
    awkward = call("echo", text="from the model \0")
    report = world.run(in_turn(call("dirty"), awkward, "An answer \0 끝"), task="A task \0 \udc80")

    last = world.sim.requests[-1]
    assert last.user_texts == ["A task \ufffd \ufffd"]
    assert [result.text for result in last.results] == [
        "nul\ufffd and half a pair \ufffd 끝",
        "from the model \ufffd",
    ]
    assert report.answer == "An answer \ufffd 끝"


def test_attachments_are_copied_at_submit_and_reach_a_specialist(world):
    first, second = (
        world.folder / "a" / "계약서.txt",
        world.folder / "b" / unicodedata.normalize("NFD", "계약서.txt"),
    )
    for path, data in (
        (first, "제3조 대금은 5억 원이다.\r\n".encode("cp949")),
        (second, "Second draft.".encode("utf-16")),
    ):
        path.parent.mkdir()
        path.write_bytes(data)
    reads = Reply(calls=[Call("read_file", {"name": name}) for name in ("계약서.txt", "계약서 (2).txt")])
    client = world.client(team(in_turn(delegate("researcher"), "Done."), in_turn(reads, "Read.")), solo=False)

    run = client.submit("Compare them.", files=[first, second])
    first.unlink()
    second.unlink()
    run.wait()

    specialist = world.sim.requests[2]
    assert "- 계약서 (2).txt (13 characters)" in specialist.user_texts[0]
    assert [result.text for result in specialist.results] == ["제3조 대금은 5억 원이다.\n", "Second draft."]


def test_only_this_sessions_attachments_can_be_read(world):
    private = world.folder / "private.txt"
    private.write_text("confidential")
    world.client().submit("Keep it.", files=[private]).wait()

    for name in ("private.txt", str(private)):
        result = result_of(world, call("read_file", name=name))
        assert result.is_error and "Unknown attached file" in result.text


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"%PDF-1.7\nplain enough", "corrupt"),
        (bytes(range(256)) * 20, "not text"),
        (b"a" * 20_000_001, "20 MB"),
        (None, "No such file"),
    ],
    ids=["pdf", "binary", "large", "missing"],
)
def test_a_file_that_cannot_be_read_is_refused_and_no_run_is_left(world, data, cause):
    client, path = world.client(), world.folder / "file"
    if data:
        path.write_bytes(data)

    with pytest.raises(RefusedError, match=cause):
        client.submit_many([{"task": "Fine."}, {"task": "Read it.", "files": [path]}])
    assert client.runs() == []


def test_an_idempotent_tool_that_times_out_is_only_ever_repeated_under_its_own_key(world):
    report = world.run(
        lambda _: call("upsert_in_a_hurry", journal=str(world.journal), gate=str(world.folder / "never"))
    )

    assert (report.status, len(world.sim.requests)) == ("waiting", 1)
    assert (len(world.effects()), len({effect["key"] for effect in world.effects()})) == (3, 1)


def test_a_call_that_waits_for_a_process_does_not_start_once_its_run_is_cancelled(own_world):
    world, gate = own_world, own_world.folder / "gate"
    world.deployment.settings["workers"] = {"tool_processes": 1, "lease_seconds": 600}
    world.deployment.start("worker", "tools")
    calls = [
        Call("upsert", {"journal": str(world.journal), "label": label, "gate": str(gate)}) for label in "ab"
    ]
    run = world.client(lambda _: Reply(calls=calls)).submit("Do it.")
    eventually(lambda: world.effects() and len(world.sql("SELECT 1 FROM steps WHERE state = 'running'")) == 2)

    run.cancel()
    gate.touch()

    eventually(lambda: world.deployment.logs().count("step dropped") == 2)
    assert len(world.effects()) == 1
