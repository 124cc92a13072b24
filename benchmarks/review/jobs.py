"""Whole reviews of CUAD on real workers: what they cost, and how fast they go."""

import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import orjson
import psutil
import urllib3

from benchmarks.review import cuad, gold
from tests.deployment import Deployment, write_toml
from tests.harness import HAIKU, SONNET
from uptier.providers.anthropic import API_VERSION
from uptier.review import prompts
from uptier_workers.stack import Servers


def one_cached_call_per_cell(model, name, contracts, questions):
    """The usual design at its best: our instructions, and every call after the first finds the cache warm."""
    connections = urllib3.PoolManager(headers={"x-api-key": "any", "anthropic-version": API_VERSION})
    cached = {"type": "text", "cache_control": {"type": "ephemeral"}}
    for contract, text in contracts.items():
        document = {**cached, "text": prompts.wrapped(gold.marked(text, contract, 0), is_whole=True)}
        for question in questions:
            content = [document, {"type": "text", "text": prompts.brief([question])}]
            body = {
                "model": name,
                "max_tokens": 16_000,
                "system": [{**cached, "text": prompts.INSTRUCTIONS}],
                "messages": [{"role": "user", "content": content}],
            }
            connections.request("POST", f"{model.url}/v1/messages", body=orjson.dumps(body))
    return model.take_bill()


class Bench:
    def __init__(self, data, folder, servers, model):
        self.contracts, self.questions = cuad.contracts(data), cuad.questions(data)
        self._folder, self._servers, self.model = folder, servers, model
        rows = [{"name": each.name, "question": each.text, "type": each.type} for each in self.questions]
        (folder / "questions.json").write_bytes(orjson.dumps(rows))

    def copies(self, first, count):
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        for copy in range(first, first + count):
            for contract, text in self.contracts.items():
                (folder / f"{contract}-{copy}.txt").write_text(gold.marked(text, contract, copy))
        return folder

    @contextmanager
    def workers(self):
        settings = {"router": {"mode": "off"}, "review": {"batch_seconds": 1}}
        with Deployment(self._servers, tempfile.mkdtemp(dir=self._folder), settings) as deployment:
            write_toml(self._folder / "uptier.toml", settings | {"tiers": self._tiers(HAIKU)})
            deployment.settings["tiers"] = self._tiers(HAIKU)
            deployment.start()
            yield deployment

    def _tiers(self, *names):
        return [
            {"name": name, "provider": "anthropic", "model": name, "base_url": self.model.url}
            for name in names
        ]

    def review(self, deployment, folder, names, *options):
        """The real command, through to a workbook. Returns its report, seconds, and peak MB in all."""
        write_toml(self._folder / "uptier.toml", {"tiers": self._tiers(*names)})
        command = [sys.executable, "-m", "uptier_workers", "review", folder, "--questions", "questions.json"]
        began, peak_bytes = time.monotonic(), 0
        process = subprocess.Popen(
            [*command, "--out", "review.xlsx", "--json", *options],
            cwd=self._folder,
            env=deployment.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        watched = [psutil.Process(each.pid) for each in (process, *deployment.processes.values())]
        while True:
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, sum(each.memory_info().rss for each in watched))
            with suppress(subprocess.TimeoutExpired):
                printed, _ = process.communicate(timeout=0.1)
                break
        assert process.returncode == 0, printed
        return orjson.loads(printed), time.monotonic() - began, peak_bytes / 1e6


def _costs(bench):
    figures, folder = {}, bench.copies(0, 1)
    ladders = {"haiku": [HAIKU], "sonnet": [SONNET], "ladder": [HAIKU, SONNET], "economy": [HAIKU]}
    with bench.workers() as deployment:
        for label, names in ladders.items():
            options = ["--user", label, *["--economy"] * (label == "economy")]
            estimate, *_ = bench.review(deployment, folder, names, *options, "--estimate")
            report, *_ = bench.review(deployment, folder, names, *options)
            bill = float(bench.model.take_bill())
            assert abs(report["cost_usd"] - bill) < 1e-9, "the ledger is not the simulator's bill"
            figures |= {f"{label}_usd": bill, f"{label}_estimate_usd": estimate["first_look_usd"]}
    figures |= {f"cells_{status.replace(' ', '_')}": count for status, count in report["cells"].items()}
    for label, name, key in (("haiku", HAIKU, ""), ("sonnet", SONNET, "_sonnet")):
        theirs = float(one_cached_call_per_cell(bench.model, name, bench.contracts, bench.questions))
        figures |= {
            f"{label}_cached_cells_usd": theirs,
            f"cost_ratio_vs_cached_cells{key}": theirs / figures[f"{label}_usd"],
        }
    return figures


def _speeds(bench):
    speeds, peaks = {}, {}
    for copies in (1, 10):
        with bench.workers() as deployment:
            bench.review(deployment, bench.copies(0, 1), [HAIKU], "--sample", "5")  # the workers have started
            report, seconds, peak_mb = bench.review(deployment, bench.copies(1, copies), [HAIKU])
        speeds[report["documents"]], peaks[report["documents"]] = report["documents"] / seconds, peak_mb
    return {
        "documents_per_second": min(speeds.values()),
        **{f"documents_per_second_at_{count}": each for count, each in speeds.items()},
        **{f"peak_mb_at_{count}": each for count, each in peaks.items()},
    }


def measure(data):
    with tempfile.TemporaryDirectory() as folder, gold.serving(data) as model:
        servers = Servers(Path(folder, "servers"))
        try:
            bench = Bench(data, Path(folder), servers, model)
            return _costs(bench) | _speeds(bench)
        finally:
            servers.stop()
