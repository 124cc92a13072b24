"""Measure recall, de-duplication and latency with the default settings, on a Postgres of its own."""

import argparse
import json
import tempfile
from contextlib import closing
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.memory import corpora, quality
from benchmarks.memory.embeddings import CachedEmbedder
from benchmarks.memory.latency import Crowd
from uptier import folders
from uptier.memory.longterm import LongTerm
from uptier.store.database import Database
from uptier.store.migrations import migrate
from uptier_schemas.config import Config, MemoryConfig
from uptier_workers.stack import Servers

PARTS = ("locomo", "korquad", "repeats", "latency")
_CLOSE = 0.95
_TIMES = {"p95": "p95", "p50": "median", "cpu_p95": "p95 of CPU time", "first": "first search"}


class Trial:
    """Each part yields its figures: the key in the JSON, a description and the value."""

    def __init__(self, data, addresses, database, folder):
        self._data, self._database = data, database
        self._config = Config(**addresses.model_dump(), memory=MemoryConfig(index_folder=str(folder)))
        cache = folders.cache() / "benchmarks" / "memory"
        self._embedder = CachedEmbedder(self._config.memory.embedder, self._config.folder, cache)

    def locomo(self):
        conversations = corpora.locomo(self._data)
        groups, refused = self._recall("locomo", conversations, 10)
        yield "locomo_recall_at_10", "LoCoMo recall@10, %", groups.pop("all")
        for group, value in groups.items():
            yield f"locomo_{group.replace('-', '_')}_recall_at_10", f"  {group} questions", value
        yield "locomo_refused", "  turns refused", refused
        apart = [
            each._replace(passages=[passage._replace(run=None) for passage in each.passages])
            for each in conversations
        ]
        groups, _ = self._recall("locomo-apart", apart, 10)
        yield "locomo_without_runs_recall_at_10", "  with no source runs, so no context", groups["all"]

    def korquad(self):
        groups, refused = self._recall("korquad", corpora.korquad(self._data), 5)
        yield "korquad_recall_at_5", "KorQuAD recall@5, %", groups["all"]
        yield "korquad_refused", "  paragraphs refused", refused

    def repeats(self):
        with closing(self._memory()) as memory:
            wrongly = quality.merged(memory, "nli", corpora.contradictions(self._data))
            rightly = quality.merged(memory, "sts", corpora.paraphrases(self._data))
        yield "contradictions_merged_pct", "KLUE-NLI contradictions merged, %", wrongly
        yield "paraphrases_merged_pct", "KLUE-STS paraphrases merged, %", rightly
        for name, pairs in (("contradictions", corpora.contradictions), ("paraphrases", corpora.paraphrases)):
            share = quality.near(self._embedder, pairs(self._data), _CLOSE)
            yield f"{name}_near_pct", f"  for comparison, {name} with a cosine of {_CLOSE} or more, %", share

    def latency(self):
        conversations = corpora.locomo(self._data)
        for each in conversations:
            self._embedder.prepare(passage.text for passage in each.passages)
        crowd = Crowd(self._config, self._database, self._embedder, conversations)
        for facts, prefix in ((20_000, "recall"), (200_000, "recall_200k")):
            crowd.grow_to(facts)
            times = crowd.measure()
            for name, description in _TIMES.items():
                yield f"{prefix}_{name}_ms", f"1,000 facts among {facts:,}: {description}, ms", times[name]

    def _memory(self):
        return LongTerm(self._config, self._database, self._embedder)

    def _recall(self, tenant, users, limit):
        with closing(self._memory()) as memory:
            return quality.recall(memory, self._embedder, tenant, users, limit)


def measure(data, parts):
    with tempfile.TemporaryDirectory() as folder:
        servers = Servers(Path(folder, "servers"))
        try:
            addresses = servers.start()
            migrate(addresses.database_url)
            with closing(Database(addresses.database_url)) as database:
                for part in parts:
                    yield from getattr(Trial(data, addresses, database, Path(folder, part)), part)()
        finally:
            servers.stop()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds locomo, korquad, klue_nli, klue_sts")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()

    table, figures = Table("figure", "value"), {}
    for key, description, value in measure(arguments.data, arguments.only):
        figures[key] = round(value, 2)
        table.add_row(description, f"{figures[key]:,}")
    Console(width=110).print(table)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
