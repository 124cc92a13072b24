"""Stored runs come out as one sample for each reply that a model gave."""

from collections import Counter

from tests.harness import HAIKU, SONNET, call, delegate, in_turn, team
from tests.simulator import Reply
from uptier import Client
from uptier.routing.pipeline.export import stored_recordings
from uptier.routing.pipeline.samples import read_samples, samples_of
from uptier.store import recordings


def exported(client, **selection):
    return [sample for each in stored_recordings(client, **selection) for sample in samples_of(each)]


def by_model(cheap, strong):
    return lambda request: (cheap if request.model == HAIKU else strong)(request)


def test_each_call_is_a_sample_with_the_ledgers_facts(world):
    client = world.client(in_turn(call("echo", text="forty-two"), "It is forty-two."))
    report = client.submit("What is it?", tier="STANDARD").wait(60)

    first, second = exported(client)

    assert (first.trigger, first.reply.calls[0].arguments) == ("USER", {"text": "forty-two"})
    assert (second.trigger, second.reply.text) == ("TOOL_RESULT", "It is forty-two.")
    assert second.counts["latest_tool_result_char_length"] == 9
    for sample, made in zip((first, second), report.calls, strict=True):
        assert (sample.run, sample.session, sample.agent) == (report.id, report.session, "researcher")
        assert (sample.model, sample.cheap, sample.local_only) == (HAIKU, True, False)
        written = made.cache_write_5m_tokens + made.cache_write_1h_tokens
        assert sample.prompt_tokens == made.input_tokens + made.cache_read_tokens + written
        assert (sample.output_tokens, sample.at) == (made.output_tokens, made.started_at)
    assert exported(client) == [first, second]


def test_rejected_drafts_are_samples_of_the_tier_that_wrote_them(world):
    script = by_model(in_turn(""), lambda request: "Here." if len(world.sim.requests) > 2 else "")
    client = world.client(script)
    client.submit("Do it.").wait(60)

    samples = exported(client)

    assert [(each.seq, each.model, each.cheap, each.rejected, each.reply.text) for each in samples] == [
        (1, HAIKU, True, True, ""),
        (1, SONNET, False, True, ""),
        (2, SONNET, False, False, "Here."),
    ]
    assert len({each.id for each in samples}) == 3


def test_a_call_that_was_paid_twice_or_failed_comes_out_once(world):
    client = world.client(by_model(in_turn(""), in_turn("Here.")))
    report = client.submit("Do it.").wait(60)
    columns = "run_id, tenant, user_id, priority, thread_id, seq, agent, tier, model, reason, reserved_usd"
    for suffix, error, shift in (("lost", None, "-1 microsecond"), ("failed", "overloaded", "1 microsecond")):
        world.sql(
            f"INSERT INTO calls ({columns}, cost_usd, settled_at, id, error, started_at) "
            f"SELECT {columns}, 0, now(), id || %s, %s, started_at + %s::interval FROM calls "
            "WHERE run_id = %s AND NOT estimated",
            *(suffix, error, shift, report.id),
        )
    skipped = Counter()

    samples = exported(client, skipped=skipped)

    assert [(each.model, each.at) for each in samples] == [(c.model, c.started_at) for c in report.calls]
    assert skipped == {"a model call that failed": 2, "a model call whose reply was not kept": 2}


def test_what_uptier_wrote_in_a_models_place_is_no_sample(world):
    refusal = Reply("No.", stop_reason="refusal")
    client = world.client(lambda request: refusal if len(world.sim.requests) == 1 else "Yes.")
    runs = [client.submit(task, session="s", tier="ADVANCED").wait(60) for task in ("One.", "Two.")]
    assert [each.status for each in runs] == ["failed", "succeeded"]
    assert [(each.run, each.reply.text) for each in exported(client)] == [(runs[1].id, "Yes.")]

    client = world.client(team(in_turn(delegate("researcher"), "It refused."), in_turn(refusal)), solo=False)
    client.submit("Three.", user="lee", tier="ADVANCED").wait(60)
    assert [each.agent for each in exported(client, user="lee")] == ["supervisor", "supervisor"]

    client = world.client(in_turn(call("echo", text="a"), ""), caps={"model_calls": 2})
    assert client.submit("Four.", user="kim", tier="ADVANCED").wait(60).cut_short == "model_calls"
    assert [each.reply.calls[0].name for each in exported(client, user="kim")] == ["echo"]


def test_a_specialist_knows_the_tier_that_delegated_to_it(world):
    supervisor = in_turn(delegate("researcher", "researcher"), "Both are in.")
    settings = {"solo": False, "agents": {"supervisor": {"min_tier": "ADVANCED"}}}
    client = world.client(team(supervisor, in_turn("Found.")), **settings)
    client.submit("Do it.").wait(60)

    assert [(each.agent.name, each.supervisor_tier) for each in stored_recordings(client)] == [
        ("supervisor", None),
        ("researcher", 1),
        ("researcher", 1),
    ]


def test_only_the_selected_runs_of_this_tenant_are_read(world, monkeypatch):
    client = world.client()
    asked = [("kim", "s"), ("lee", "s"), ("kim", "s"), ("kim", "judging")]
    runs = [
        client.submit("Do it.", user=user, session=name, tier="ADVANCED").wait(60) for user, name in asked
    ]
    world.sql("UPDATE runs SET purpose = 'judge' WHERE id = %s", runs[3].id)
    whole_page = recordings.sessions_after
    monkeypatch.setattr(recordings, "sessions_after", lambda *arguments: whole_page(*arguments)[:1])

    assert [(each.session, each.run) for each in exported(client)] == [
        ("kim/s", runs[0].id),
        ("kim/s", runs[2].id),
        ("lee/s", runs[1].id),
    ]
    assert [each.run for each in exported(client, user="lee")] == [runs[1].id]
    [later] = stored_recordings(client, since=runs[2].created_at)
    assert (len(later.messages), [each.seq for each in later.calls]) == (4, [3])
    with Client(world.folder / "uptier.toml", tenant=f"{world.tenant}-2") as other:
        assert exported(other) == []
    local = world.client(tenants={world.tenant: {"local_only": True}})
    assert {each.local_only for each in exported(local)} == {True}


def test_with_no_log_the_command_exports_the_stored_runs(world):
    report = world.run()
    done = world.cli("router", "export")
    assert done.stdout.startswith(f"Samples: {len(report.calls)}  Runs: 1  Sessions: 1\n"), done.stderr
    assert {each.run for each in read_samples(world.folder / "samples.jsonl")} == {report.id}
