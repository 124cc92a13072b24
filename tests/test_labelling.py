"""Labelling samples: by a judge, by asking again, and from the user's own files."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import HAIKU, SONNET, call
from tests.simulator import Fault, Reply
from uptier.errors import RefusedError
from uptier.purse import INTERRUPTED
from uptier.routing.pipeline.labelling import Asking, label_samples
from uptier.routing.pipeline.samples import read_samples, samples_of, write_records
from uptier_schemas.messages import AssistantMessage, Reasoning, Text, ToolCall, ToolResult, UserMessage
from uptier_schemas.samples import RecordedCall, Recording
from uptier_schemas.snapshot import Agent, ToolSpec

SEND = ToolSpec(name="send", description="Send it.", parameters={"type": "object", "properties": {}})
AGENT = Agent(name="clerk", prompt="You are a clerk.", tools={"send": SEND})
THINKING = Reasoning(account="elsewhere", block={"type": "thinking", "thinking": "secret", "signature": "x"})
CALLERS = [("cheap", True), ("strong", False), ("vague", None)]


def recording(name, *, cheap, local_only=False):
    """A run of two calls: the first uses a tool, and the second answers."""
    messages = [
        UserMessage(text=name),
        AssistantMessage(parts=(THINKING, ToolCall(id="c1", name="send", arguments={"a": 1, "b": 2}))),
        ToolResult(call_id="c1", text="sent"),
        AssistantMessage(parts=(Text(text=f"{name} is done"),)),
    ]
    calls = [RecordedCall(run=f"run-{name}", seq=seq, cheap=cheap) for seq in (1, 3)]
    return Recording(
        id=name, session=f"kim/ses-{name}", agent=AGENT, messages=messages, calls=calls, local_only=local_only
    )


def export(folder, *recordings):
    write_records(folder / "samples.threads.jsonl", recordings)
    write_records(folder / "samples.jsonl", (sample for each in recordings for sample in samples_of(each)))


def label(folder, samples="samples.jsonl", **options):
    """The report, and for each labelled sample whether it failed and the text of its draft."""
    report = label_samples(folder / samples, folder / "labelled.jsonl", **options)
    written = list(read_samples(folder / "labelled.jsonl"))
    assert len(written) == report.samples
    return report, {
        each.id: (each.label.failed, each.draft and each.draft.text) for each in written if each.label
    }


def verdict(adequate):
    return f"```json\n{json.dumps({'reason': 'Because.', 'adequate': adequate})}\n```"


def is_judge(request):
    return request.system.startswith("You review")


def test_a_judge_grades_cheap_replies_and_foresees_for_the_others(world):
    def judge(request):
        case = json.loads(request.user_texts[0])
        if case["current_request"] == "vague":
            return f"It quotes {verdict(True)}, but I say {verdict(False)}"
        return verdict("calls" in case["reply"])

    client = world.client(judge)
    export(world.folder, *(recording(name, cheap=cheap) for name, cheap in CALLERS))
    report, labels = label(world.folder, asking=Asking(client.purse(5)))

    assert labels == {
        "cheap.1.0": (False, None),
        "cheap.3.0": (True, "cheap is done"),
        "strong.1.0": (False, None),
        "strong.3.0": (True, None),
    }
    assert report.skipped == {"the verdict of ADVANCED could not be read": 2}
    requests = world.sim.requests
    assert [each.model for each in requests] == [SONNET] * 6
    assert sum("small, cheap model" in each.system for each in requests) == 4
    assert "secret" not in str([each.body for each in requests])
    assert report.spent_usd == world.sim.bill() == client.costs().cost_usd > 0
    assert client.runs() == []

    again, same = label(world.folder, asking=Asking(client.purse(0)))
    assert (same, again.spent_usd, again.stopped, len(requests)) == (labels, 0, None, 6)


def test_asking_again_needs_a_judge_only_where_the_replies_differ_and_runs_no_tool(world):
    def model(request):
        task = request.user_texts[0]
        if is_judge(request):
            return verdict(json.loads(task)["reply"]["agent"] == "Finished.")
        if task == "hasty":
            return "Too soon."
        return "Finished." if request.rounds and task == "same" else call("send", b=2, a=1)

    client = world.client(model)
    export(
        world.folder,
        recording("same", cheap=False),
        recording("hasty", cheap=None),
        recording("own", cheap=True),
    )
    _, labels = label(world.folder, asking=Asking(client.purse(5), "reask"))

    assert labels == {
        "same.1.0": (False, None),
        "same.3.0": (False, "Finished."),
        "hasty.1.0": (True, "Too soon."),
        "hasty.3.0": (True, "Too soon."),
        "own.1.0": (False, None),
        "own.3.0": (True, "own is done"),
    }
    asked = [(each.user_texts[0], each.model) for each in world.sim.requests if not is_judge(each)]
    assert sorted(asked) == sorted([("same", HAIKU), ("hasty", HAIKU), ("own", SONNET)] * 2)
    assert len(world.sim.requests) == 8
    assert world.sql("SELECT kind FROM steps WHERE tenant = %s AND kind <> 'decide'", world.tenant) == []


@pytest.mark.parametrize("whose_rule", ["sample", "tenant"])
def test_local_only_samples_never_reach_a_hosted_tier(world, whose_rule):
    export(world.folder, recording("private", cheap=True, local_only=whose_rule == "sample"))
    rule = {"tenants": {world.tenant: {"local_only": whose_rule == "tenant"}}}
    hosted = world.client(lambda _: verdict(True), **rule)
    mixed = world.client(tiers=[world.openai("STANDARD"), world.claude("ADVANCED", SONNET)], **rule)

    nowhere, _ = label(world.folder, asking=Asking(hosted.purse(5)))
    barred, _ = label(world.folder, asking=Asking(mixed.purse(5), "reask"))
    local, _ = label(world.folder, asking=Asking(mixed.purse(5)))

    assert nowhere.skipped == {"it is local_only, and no tier that could be asked is local": 2}
    assert barred.skipped == {"it is local_only, and ADVANCED is not local": 2}
    assert (local.labelled, local.kept_local) == (2, 2)
    assert [each.model for each in world.sim.requests] == ["gemma"] * 2


def test_no_budget_is_passed_and_each_buys_the_next_whole_runs(world):
    client = world.client(lambda _: "Thinking aloud. " * 400 + verdict(True))
    export(world.folder, *(recording(f"task{number}", cheap=True) for number in range(12)))
    counts = []

    @settings(max_examples=8)
    @given(st.decimals(0, "0.25", places=2))
    def spend(budget_usd):
        before_usd = world.sim.bill()
        report, labels = label(world.folder, asking=Asking(client.purse(budget_usd)))
        assert report.spent_usd == world.sim.bill() - before_usd <= budget_usd
        assert len(labels) == len(world.sim.requests)
        assert len({name.partition(".")[0] for name in labels}) == (len(labels) + 1) // 2
        assert len(labels) == 24 or "Run the same command again" in report.stopped
        counts.append(len(labels))

    spend()
    assert any(0 < count < 24 for count in counts)


def test_a_failed_errand_is_tried_again_and_a_broken_setup_stops_the_job_early(world):
    client = world.client(lambda _: Fault(401, message="bad key"))
    export(world.folder, *(recording(f"task{number}", cheap=True) for number in range(100)))
    report, _ = label(world.folder, asking=Asking(client.purse(5)))
    assert report.stopped.startswith("Every run so far has failed")
    assert len(world.sim.requests) < 70

    world.sim.script = lambda _: verdict(True)
    report, _ = label(world.folder, asking=Asking(client.purse(5), limit=4))
    assert (report.labelled, report.stopped) == (4, None)


def test_a_reply_that_is_cut_off_is_paid_for_again_only_within_the_budget(world):
    replies = iter([Reply("Half", cut="abort"), verdict(True)])
    client = world.client(lambda _: next(replies))
    export(world.folder, recording("task", cheap=True))

    short, _ = label(world.folder, asking=Asking(client.purse("0.07"), limit=1))
    enough, _ = label(world.folder, asking=Asking(client.purse("0.07"), limit=1))

    assert (short.labelled, enough.labelled) == (0, 1)
    assert short.spent_usd + enough.spent_usd == client.costs().cost_usd
    assert Decimal("0.04") < short.spent_usd < Decimal("0.07")


def test_an_interrupted_job_writes_what_it_has_and_pays_for_nothing_twice(world):
    def interrupt(done, total):
        raise KeyboardInterrupt

    client = world.client(lambda _: verdict(True))
    export(world.folder, *(recording(f"task{number}", cheap=True) for number in range(4)))
    first, _ = label(world.folder, asking=Asking(client.purse(5), on_progress=interrupt))
    second, _ = label(world.folder, asking=Asking(client.purse(5)))

    assert (first.stopped, first.labelled > 0) == (INTERRUPTED, True)
    assert (second.labelled, len(world.sim.requests)) == (8, 8)


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.csv", "id,failed\ncheap.3.0,1\nstrong.3.0,0\nnobody,1\n", "utf-8-sig"),
        (
            "a.csv",
            "검토 결과\r\n\r\nID;Passed\r\ncheap.3.0;실패\r\n;\r\nstrong.3.0;TRUE\r\nnobody;no",
            "cp949",
        ),
        (
            "a.txt",
            "id\ttier\tlabel\ncheap.3.0\ttop\tADVANCED\nstrong.3.0\ttop\tpass\nnobody\t\tfail",
            "utf-16",
        ),
        (
            "a.jsonl",
            '{"sessionId": "ses-cheap", "seq": 3.0, "needs_advanced": true}\n'
            '{"session_id": "ses-strong", "seq": 3, "needs_advanced": 0}\n'
            '{"id": "nobody", "needs_advanced": 1}',
            "utf-8",
        ),
    ],
    ids=range(4),
)
def test_supplied_labels_are_read_as_people_save_them(tmp_path, name, text, encoding):
    export(tmp_path, recording("cheap", cheap=True), recording("strong", cheap=False))
    (tmp_path / name).write_bytes(text.encode(encoding))
    report, labels = label(tmp_path, labels=tmp_path / name)

    assert labels == {"cheap.3.0": (True, "cheap is done"), "strong.3.0": (False, None)}
    assert report.unmatched == {name: ["nobody"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,label\ncheap.1.0,1", "line 2: '1' under `label` could mean either. Rename the column"),
        ("id,failed\ncheap.1.0,maybe", "line 2: failed is 'maybe'"),
        ("id,failed\ncheap.1.0,1\ncheap.1.0,0", "line 3: it contradicts an earlier row"),
        ("id,failed,passed\ncheap.1.0,1,1", "contradict each other"),
        ("id,comment\ncheap.1.0,fine", "no verdicts"),
        ("session_id,failed\nses-cheap,1", "by `session_id` and `seq`"),
        ("session,seq,failed\nses-cheap,3,1\nses-cheap,5,0", "seems to count otherwise"),
        ("cheap.1.0,1", "no header row"),
    ],
    ids=range(8),
)
def test_an_unclear_label_is_refused_and_nothing_is_written(tmp_path, text, cause):
    export(tmp_path, recording("cheap", cheap=True))
    (tmp_path / "labels.csv").write_text(text)

    with pytest.raises(RefusedError, match=cause):
        label(tmp_path, labels=tmp_path / "labels.csv")
    assert not (tmp_path / "labelled.jsonl").exists()


def test_an_outcome_labels_every_call_of_a_run_that_the_top_tier_did_not_finish(tmp_path):
    export(tmp_path, *(recording(name, cheap=cheap) for name, cheap in CALLERS))
    (tmp_path / "outcomes.csv").write_text("id,success\nrun-cheap,0\nkim/ses-vague,1\nrun-strong,1\n")
    (tmp_path / "labels.csv").write_text("id,failed\ncheap.1.0,no\n")
    label(tmp_path, labels=tmp_path / "labels.csv")
    report, labels = label(tmp_path, "labelled.jsonl", outcomes=tmp_path / "outcomes.csv")

    assert labels == {
        "cheap.1.0": (False, None),
        "cheap.3.0": (True, "cheap is done"),
        "vague.1.0": (False, None),
        "vague.3.0": (False, "vague is done"),
    }
    assert (report.by_source, list(report.skipped.values())) == ({"supplied": 1, "outcome": 3}, [2])


def test_an_outcome_is_no_credit_to_an_agent_that_the_top_tier_rescued(tmp_path):
    lead, rescued = recording("lead", cheap=True), recording("rescued", cheap=True)
    first, last = (each.model_copy(update={"run": "run-lead"}) for each in rescued.calls)
    export(
        tmp_path,
        rescued.model_copy(update={"calls": [first, last.model_copy(update={"cheap": False})]}),
        lead,
    )
    (tmp_path / "outcomes.csv").write_text("run_id,success\nrun-lead,1\n")

    assert label(tmp_path, outcomes=tmp_path / "outcomes.csv")[1].keys() == {"lead.1.0", "lead.3.0"}


def test_labelling_again_loses_no_label_and_no_other_file(tmp_path):
    export(tmp_path, recording("cheap", cheap=True))
    for rows in ("cheap.1.0,no\ncheap.3.0,no", "cheap.3.0,yes"):
        (tmp_path / "labels.csv").write_text(f"id,failed\n{rows}\n")
        _, labels = label(tmp_path, labels=tmp_path / "labels.csv")
    assert labels == {"cheap.1.0": (False, None), "cheap.3.0": (True, "cheap is done")}

    export(tmp_path, recording("other", cheap=True))
    for out, cause in (
        ("labelled.jsonl", "labels for 2 samples"),
        ("samples.threads.jsonl", "other than samples"),
    ):
        with pytest.raises(RefusedError, match=cause):
            label_samples(tmp_path / "samples.jsonl", tmp_path / out)
