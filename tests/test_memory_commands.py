"""`uptier memory` and `Client.memory`, with a real memory worker and with none."""

import json
import subprocess
import sys
from datetime import timedelta

import pytest

from uptier.errors import MemoryUnavailableError, NotFoundError, RefusedError
from uptier.memory.statements import Statement, kind_of


def test_facts_are_added_found_replaced_and_forgotten(world):
    memory = world.client(memory={"timeout_seconds": 60}).memory

    def command(*arguments):
        done = world.cli("memory", *arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    seoul = command("add", "I live in Seoul", "--user", "kim", "--local-only")
    assert (seoul["effect"], seoul["kind"], seoul["local_only"]) == ("added", "profile", True)
    assert [each["text"] for each in command("search", "home", "--user", "kim")] == ["I live in Seoul"]
    busan, effect = memory.add("I live in Busan", user="kim", replaces=seoul["id"], days=2)
    assert (effect, busan.expires_at - busan.created_at) == ("superseded", timedelta(days=2))
    office, _ = memory.add("The head office is in Seoul", user=None)
    assert set(memory.search("city", user="kim")) == {busan, office}
    assert memory.search("city", user="lee") == memory.list(user=None) == [office]
    assert f"Seoul [local only] [superseded by {busan.id}]" in (
        world.cli("memory", "list", "--user", "kim", "--history").stdout
    )
    assert memory.reindex() == 2
    assert command("forget", "--all", "--user", "kim") == {"forgotten": 2}
    assert memory.search("city", user="kim") == [office]
    assert world.sql("SELECT * FROM inquiries") == []
    assert "Seoul" not in world.deployment.logs()


def test_only_a_search_of_something_needs_the_worker(own_world):
    memory = own_world.client(memory={"timeout_seconds": 0.1}).memory
    assert memory.search("tea", user="kim") == []
    fact, _ = memory.add("I like tea", user="kim")
    with pytest.raises(MemoryUnavailableError, match="uptier worker --queues memory"):
        memory.search("green tea", user="kim")
    assert own_world.sql("SELECT * FROM inquiries") == []
    assert memory.list(user="kim") == [fact]
    with pytest.raises(NotFoundError, match="lee has no fact"):
        memory.forget(fact.id, user="lee")
    with pytest.raises(NotFoundError, match="to replace"):
        memory.add("I like coffee", user="lee", replaces=fact.id)
    assert memory.forget(fact.id, user="kim") == 1
    assert own_world.sql("SELECT * FROM facts") == []


def test_adding_again_keeps_the_kind_checks_the_ids_and_follows_the_hint(world):
    memory = world.client().memory
    memory.add("Metric units only", user="kim", kind="instruction")
    assert memory.add("Metric units only", user="kim")[0].kind == "instruction"
    assert memory.add("Metric units only", user="kim", kind="profile")[0].kind == "profile"
    with pytest.raises(NotFoundError, match="'nope' to replace"):
        memory.add("Metric units only", user="kim", replaces="nope")

    seoul, _ = memory.add("I live in Seoul", user="kim")
    assert memory.similar(seoul) is None
    assert f"--replaces {seoul.id}" in world.cli("memory", "add", "I moved to Busan", "--user", "kim").stderr
    effects = [memory.add("I moved to Busan", user="kim", replaces=seoul.id)[1] for _ in range(2)]
    assert effects == ["superseded", "refreshed"]


def test_a_run_from_before_a_forgetting_adds_nothing_however_it_words_it(own_world):
    client = own_world.client()
    before = client.submit("I like tea.", user="kim")
    assert client.memory.forget_all(user="kim") == 0
    after = client.submit("I like coffee.", user="kim")

    def promote(text, run):
        statement = Statement(client.config.memory, client.tenant, "kim", text, "preference", run.id, False)
        return client._link.database.run(statement.store)[1]

    with pytest.raises(RefusedError, match="before something was forgotten"):
        promote("Tea is the user's favourite", before)
    assert promote("The user likes coffee", after) == "added"


def test_a_secret_is_refused_before_any_server_starts_or_torch_is_imported(tmp_path, monkeypatch):
    monkeypatch.setenv("UPTIER_HOME", str(tmp_path / "home"))
    command = ["-X", "importtime", "-m", "uptier_workers", "memory", "add", "내 비밀번호는 hunter2!야"]
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "it holds a password" in done.stderr
    assert [word for word in ("hunter2", "torch", "qdrant") if word in done.stderr] == []
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("always answer in Korean", "instruction"),
        ("항상 한국어로 답해줘", "instruction"),
        ("Please don't use emoji.", "instruction"),
        ("I prefer short answers", "instruction"),
        ("표는 쓰지 마세요", "instruction"),
        ("I always take the 8:10 train", "profile"),
        ("나는 항상 지하철로 출근한다", "profile"),
        ("I prefer index funds", "preference"),
        ("채권 비중을 줄이기로 했다", "decision"),
    ],
)
def test_the_kind_is_guessed_from_the_wording(text, kind):
    assert kind_of(text) == kind
