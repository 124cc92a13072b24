"""Long-term memory in one process: what is stored, what is found, and how the index heals."""

import secrets
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.deployment import Deployment, eventually
from tests.embedder import TOPICS, write_embedder
from uptier.errors import MemoryUnavailableError, RefusedError
from uptier.memory.embedder import Embedder
from uptier.memory.index.embedded import EmbeddedIndex
from uptier.memory.longterm import LongTerm
from uptier.memory.ranking import Ranking
from uptier.memory.shelves import Shelf, point_of
from uptier.store import facts
from uptier.store.database import Database
from uptier.store.facts import Entry, Owner, label_of
from uptier_schemas.config import Config


class Memory:
    """A memory worker's `LongTerm`, for one tenant."""

    def __init__(self, deployment, database, folder, tenant=None, **settings):
        self.deployment, self.database, self.folder = deployment, database, folder
        self.tenant = tenant or f"tenant-{secrets.token_hex(4)}"
        self.config = Config(
            memory={**deployment.settings["memory"], "index_folder": str(folder), **settings}
        )
        self.longterm = LongTerm(self.config, database)
        self.close = self.longterm.close

    def another(self, folder=None, **settings):
        return closing(Memory(self.deployment, self.database, folder or self.folder, self.tenant, **settings))

    def say(self, text, user="kim", kind="profile", source_run=None, local_only=False, replaces=()):
        how = {"source_run": source_run, "local_only": local_only, "replaces": replaces}
        return self.longterm.remember(self.tenant, user, text, kind, **how)

    def find(self, query, user="kim", local_only=False, limit=10, timeout_seconds=30):
        how = {"local_only": local_only, "limit": limit, "timeout_seconds": timeout_seconds}
        return [fact.text for fact in self.longterm.search(self.tenant, user, query, **how)]

    def texts(self, user="kim", history=False):
        return [fact.text for fact in self.database.run(facts.listed, Owner(self.tenant, user), history)]

    def forget(self, fact_id=None, user="kim"):
        return self.database.run(facts.forget, Owner(self.tenant, user), fact_id)

    def change(self, fact, assignment):
        """Behind the index's back."""
        self.deployment.sql(f"UPDATE facts SET {assignment} WHERE id = %s", fact.id)

    def indexed(self, user="kim"):
        self.close()
        identity = Embedder(self.config.memory.embedder, self.folder).identity()
        with closing(EmbeddedIndex(self.folder, identity)) as index:
            return index.points(label_of(Owner(self.tenant, user)))


@pytest.fixture(scope="module")
def stored(servers, tmp_path_factory):
    with (
        Deployment(servers, tmp_path_factory.mktemp("memory")) as deployment,
        closing(Database(deployment.database_url)) as database,
    ):
        yield deployment, database


@pytest.fixture
def memory(stored, tmp_path):
    with closing(Memory(*stored, tmp_path / "index")) as memory:
        yield memory


def test_facts_are_found_by_meaning_or_by_a_word_and_nothing_else_is(memory):
    for text in (
        "I have coffee at nine",
        "My manager is Ada Okafor",
        "삼성전자를 담당하고 있습니다",
        "I run marathons",
    ):
        memory.say(text)
    assert memory.find("Which beverage?") == ["I have coffee at nine"]
    assert memory.find("커피") == ["I have coffee at nine"]
    assert memory.find("Who manages me?") == ["My manager is Ada Okafor"]
    assert memory.find("삼성전자의 실적은?") == ["삼성전자를 담당하고 있습니다"]
    assert memory.find("What is the capital of Peru?") == []
    assert memory.find("오늘 비가 오고 있습니까?") == []
    assert memory.find("\0 filler" * 150_000 + " and the marathon?") == ["I run marathons"]


def test_a_search_reaches_the_users_facts_and_the_tenants_knowledge_only(memory, stored, tmp_path):
    memory.say("Kim likes tea")
    memory.say("Lee likes tea", user="lee")
    memory.say("The canteen serves tea", user=None, kind="knowledge")
    memory.say("Kim hides tea", local_only=True)
    with closing(Memory(*stored, tmp_path / "index")) as elsewhere:
        elsewhere.say("Another Kim likes tea")
        elsewhere.say("Another canteen serves tea", kind="knowledge")
    assert set(memory.find("tea")) == {"Kim likes tea", "The canteen serves tea"}
    assert set(memory.find("tea", local_only=True)) == {
        "Kim likes tea",
        "The canteen serves tea",
        "Kim hides tea",
    }
    assert memory.find("tea", user=None) == memory.find("tea", user="park") == ["The canteen serves tea"]


@pytest.mark.parametrize(
    "assignment",
    ["expires_at = now()", "superseded_by = 'x'", "user_id = 'lee'", "tenant = 'x'", "local_only = true"],
)
def test_a_stale_index_gives_nothing_away(memory, assignment):
    fact, _ = memory.say("I like tea")
    memory.say("I like coffee")
    assert len(memory.find("drink")) == 2
    memory.change(fact, assignment)
    assert memory.find("drink") == ["I like coffee"]


def test_a_repeat_refreshes_and_a_change_supersedes(memory):
    old, effect = memory.say("I live in Seoul")
    assert (effect, old.expires_at - old.created_at) == ("added", timedelta(days=365))
    again, effect = memory.say("i live in  Seoul.")
    assert (effect, again.id, again.created_at) == ("refreshed", old.id, old.created_at)
    assert again.refreshed_at > old.refreshed_at
    assert again.expires_at > old.expires_at
    assert memory.say("Lee lives in Busan", user="lee", replaces=[old.id], source_run="run")[1] == "added"
    new, effect = memory.say("I live in Busan", replaces=[old.id])
    assert (effect, memory.find("home")) == ("superseded", ["I live in Busan"])
    assert memory.texts(history=True) == ["I live in Busan", "I live in Seoul"]
    assert memory.forget(new.id) == 2
    assert memory.texts(history=True) == []


def test_a_run_that_is_promoted_again_does_not_revive_what_was_superseded(memory):
    old, _ = memory.say("I live in Seoul", source_run="run_1")
    memory.say("I live in Busan", source_run="run_2", replaces=[old.id])
    with pytest.raises(RefusedError, match="superseded since"):
        memory.say("I live in Seoul", source_run="run_1")
    assert memory.say("I live in Seoul", source_run="run_3")[1] == "added"


def test_of_two_versions_of_a_fact_the_newer_comes_first(memory):
    memory.say("My trading limit is 500")
    memory.say("My trading limit is now 20,000 dollars")
    assert memory.find("trading limit") == [
        "My trading limit is now 20,000 dollars",
        "My trading limit is 500",
    ]
    assert memory.find("trading limit", limit=1) == ["My trading limit is now 20,000 dollars"]
    assert memory.find("Was my trading limit 500?")[0] == "My trading limit is 500"


@pytest.mark.parametrize(
    ("old", "new", "query"),
    [
        ("I live in Seoul", "I live in Busan now", "where do I live?"),
        ("I live in Seoul", "I moved to Busan", "내가 사는 곳"),
        ("저는 서울에 살아요", "부산으로 이사했어요", "where do I live?"),
        ("삼성전자에 다녀요", "네이버로 이직했어요", "어느 회사 다녀?"),
        ("I drive a 2019 Hyundai Sonata", "I drive a Tesla Model 3 now", "무슨 차 타?"),
    ],
)
def test_a_change_comes_first_although_the_stale_fact_is_nearer(old, new, query):
    now = datetime.now(UTC)
    entries = [
        Entry(text, number, text, False, None, now + timedelta(seconds=number), now + timedelta(days=1))
        for number, text in enumerate([old, new])
    ]
    compared = {Shelf(Owner("tenant", "kim"), 1, entries): np.array([0.83, 0.68])}

    assert Ranking(0.6, False, now.timestamp()).best(query, compared, 2) == [new, old]


def test_a_local_only_run_supersedes_no_open_fact(memory):
    shared, _ = memory.say("I live in Seoul")
    private, _ = memory.say("I live in Daegu", local_only=True)
    memory.say("I live in Busan", source_run="run", local_only=True, replaces=[shared.id, private.id])
    assert memory.texts() == ["I live in Busan", "I live in Seoul"]


def test_forgetting_reaches_past_links_that_have_expired(memory):
    chain = [memory.say("I live in Seoul")[0]]
    for town in ("Daegu", "Ulsan", "Busan"):
        chain.append(memory.say(f"I live in {town}", replaces=[chain[-1].id])[0])
    for link in chain[1:3]:
        memory.change(link, "expires_at = now()")
    memory.longterm.drop_expired()
    assert (memory.forget(chain[-1].id), memory.texts(history=True)) == (2, [])


def test_stating_a_fact_many_times_at_once_stores_it_once(memory):
    with ThreadPoolExecutor(6) as pool:
        effects = sorted(effect for _, effect in pool.map(memory.say, ["I like tea"] * 6))
    assert (effects, memory.texts()) == (["added"] + ["refreshed"] * 5, ["I like tea"])


def test_what_may_not_be_stored_is_refused(memory):
    with memory.another(max_facts=1, knowledge_writers=["lee"]) as strict:
        first, _ = strict.say("I like tea")
        for why, text, more in [
            ("a password", "My password is hunter2!", {}),
            ("4,000 characters", "tea " * 1001, {}),
            ("no words", " ?! ", {}),
            ("needs a user", "I like coffee", {"user": None}),
            ("knowledge_writers", "Fees are 1%", {"kind": "knowledge", "source_run": "run"}),
            ("full", "I like coffee", {}),
        ]:
            with pytest.raises(RefusedError, match=why):
                strict.say(text, **more)
        assert strict.say("I like coffee", replaces=[first.id])[1] == "superseded"
        assert strict.say("Fees are 1%", user="lee", kind="knowledge", source_run="run")[0].user is None


def test_standing_instructions_are_the_latest_that_the_session_may_see(memory):
    for number in range(21):
        memory.say(f"Always follow rule {number}", kind="instruction")
    memory.say("Never name the client", kind="instruction", local_only=True)
    memory.say("I like tea")

    def standing(user, local_only):
        return [each.text for each in memory.database.run(facts.standing, memory.tenant, user, local_only)]

    assert standing("kim", False) == [f"Always follow rule {number}" for number in range(1, 21)]
    assert standing("kim", True)[-1] == "Never name the client"
    assert standing("lee", True) == []


def test_expired_and_forgotten_facts_leave_the_index_without_a_search(memory):
    expired, forgotten, kept = (memory.say(text)[0] for text in ("I like tea", "I like cats", "I like bonds"))
    assert memory.longterm.reindex(memory.tenant) == 3
    memory.change(expired, "expires_at = now()")
    assert memory.longterm.drop_expired() >= 1
    assert (memory.forget(forgotten.id), memory.texts(history=True)) == (1, ["I like bonds"])
    assert len(memory.indexed()) == 3
    with memory.another() as restarted:
        restarted.longterm.start()
        held = restarted.longterm._shelves._using_index
        label = label_of(Owner(memory.tenant, "kim"))
        eventually(lambda: held(lambda index: index.points(label)) == {point_of(kept.id)})


def test_an_erased_user_leaves_the_index_of_a_worker_that_was_down_and_may_come_back(memory):
    owner = Owner(memory.tenant, "kim")
    memory.say("I like tea")
    assert (memory.find("drink"), len(memory.indexed())) == (["I like tea"], 1)

    assert (memory.database.run(facts.erase, owner), memory.database.run(facts.version, owner)) == (1, 0)

    with memory.another() as restarted:
        restarted.longterm.start()
        held = restarted.longterm._shelves._using_index
        eventually(lambda: held(lambda index: index.points(label_of(owner))) == set())
        restarted.say("I like coffee")
        assert (restarted.find("drink"), memory.database.run(facts.version, owner)) == (["I like coffee"], 3)


@pytest.mark.parametrize("harm", ["wiped", "corrupted"])
def test_a_lost_index_heals(memory, harm):
    fact, _ = memory.say("I like tea")
    assert memory.find("drink") == ["I like tea"]
    memory.close()
    if harm == "wiped":
        shutil.rmtree(memory.folder)
    for file in memory.folder.rglob("*.json"):
        file.write_text("{")
    with memory.another() as restarted:
        assert restarted.find("drink") == ["I like tea"]
        assert restarted.indexed() == {point_of(fact.id)}


def test_a_changed_embedder_indexes_anew(memory, tmp_path):
    memory.say("I like sushi")
    assert memory.find("food") == []
    memory.close()
    with memory.another(embedder=write_embedder(tmp_path / "wider", [*TOPICS, "food sushi"])) as changed:
        assert changed.find("food") == ["I like sushi"]
    assert len(list(memory.folder.glob("slot-*/*"))) == 1


@pytest.mark.parametrize("folder", ["index", "elsewhere"])
def test_two_workers_agree_whether_or_not_they_share_a_folder(memory, tmp_path, folder):
    tea, _ = memory.say("I like tea")
    with memory.another(tmp_path / folder) as second:
        assert memory.find("drink") == second.find("drink") == ["I like tea"]
        second.say("I like coffee", replaces=[tea.id])
        assert memory.find("drink") == second.find("drink") == ["I like coffee"]


@pytest.mark.filterwarnings("ignore:Payload indexes", "ignore:Local mode")
def test_a_server_is_confined_and_heals_too(memory, monkeypatch):
    """qdrant-client's in-memory mode stands in for the server."""
    from qdrant_client import QdrantClient

    server, given = QdrantClient(":memory:"), {}
    monkeypatch.setattr(server, "close", lambda: None)
    monkeypatch.setattr(
        "uptier.memory.index.server.QdrantClient", lambda _, **how: given.update(how) or server
    )
    monkeypatch.setenv("QDRANT_API_KEY", "not-a-real-key")
    with memory.another(qdrant_url="http://127.0.0.1:1") as served:
        tea, _ = served.say("I like tea")
        served.say("Lee likes coffee", user="lee")
        assert (served.find("drink", user="lee"), served.find("drink")) == (
            ["Lee likes coffee"],
            ["I like tea"],
        )
        assert (given["api_key"], given["cloud_inference"]) == ("not-a-real-key", False)
        (collection,) = (each.name for each in server.get_collections().collections)
        assert [list(each.payload) for each in server.scroll(collection)[0]] == [["owner"]] * 2
        server.delete_collection(collection)
        assert served.find("drink") == ["I like tea"]
        coffee, _ = served.say("I like coffee", replaces=[tea.id])
        assert served.find("drink") == ["I like coffee"]
        assert [each.id for each in server.scroll(collection)[0]] == [point_of(coffee.id)]


def test_a_broken_or_slow_part_is_an_error_but_an_empty_memory_needs_none(memory, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with memory.another(tmp_path / "file") as no_index, memory.another(embedder=str(tmp_path)) as no_model:
        assert no_index.find("tea") == no_model.find("tea") == []
        memory.say("I like tea")
        with pytest.raises(MemoryUnavailableError, match=r"memory\.index_folder"):
            no_index.find("tea")
        with pytest.raises(MemoryUnavailableError, match=r"memory\.embedder"):
            no_model.find("tea")
    assert memory.find("tea") == ["I like tea"]
    released, embed, began = threading.Event(), Embedder.embed, time.monotonic()
    monkeypatch.setattr(Embedder, "embed", lambda *what, **how: released.wait() and embed(*what, **how))
    with pytest.raises(MemoryUnavailableError, match=r"took more than 0\.05 s"):
        memory.find("tea", timeout_seconds=0.05)
    assert time.monotonic() - began < 5
    released.set()
    assert memory.find("tea") == ["I like tea"]


ACTIONS = st.tuples(
    st.sampled_from(["say", "replace", "forget", "expire"]),
    st.sampled_from(["kim", "lee"]),
    st.integers(0, 3),
)


@settings(max_examples=20)
@given(st.lists(ACTIONS, max_size=8))
def test_a_search_finds_exactly_the_users_live_facts(memory, actions):
    memory.tenant = f"tenant-{secrets.token_hex(4)}"
    live = {"kim": {}, "lee": {}}
    for action, user, number in actions:
        text, own = f"I drink tea number {number}", live[user]
        if action in ("say", "replace"):
            replaced = [own.pop(each).id for each in list(own) if action == "replace" and each != text]
            own[text] = memory.say(text, user, replaces=replaced)[0]
        elif text in own and action == "forget":
            memory.forget(own.pop(text).id, user)
        elif text in own:
            memory.change(own.pop(text), "expires_at = now()")
        assert {name: sorted(memory.find("beverage", name)) for name in live} == {
            name: sorted(texts) for name, texts in live.items()
        }
