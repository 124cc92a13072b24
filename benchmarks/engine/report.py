"""Medians, and each against the better peer. A ratio above 1 means that Uptier is ahead."""

from statistics import median

from rich.table import Table

RAW = "DBOS_raw"
"""It bypasses the SDK's typed API, so it has ratios of its own."""
COMPARED = ("throughput", "cpu", "long_run", "long_run_cpu", "latency", "storage")
DESCRIPTIONS = {
    "throughput": "200 runs of 10 rounds, seconds",
    "cpu": "  CPU ms a round",
    "throughput_postgres_cpu": "    of that, Postgres",
    "throughput_redis_cpu": "    and Redis",
    "throughput_wal_kb": "  kB of WAL a round",
    "throughput_model_cpu": "  the model's own CPU ms a round",
    "throughput_top_tier_share": "  share of calls at the top tier",
    "long_run": "20 runs of 100 rounds, seconds",
    "long_run_cpu": "  CPU ms a round",
    "long_run_postgres_cpu": "    of that, Postgres",
    "long_run_model_cpu": "  the model's own CPU ms a round",
    "long_run_top_tier_share": "  share of calls at the top tier",
    "latency": "one run of 20 rounds alone, ms a round",
    "storage": "a run of 200 rounds, MB stored",
    "makespan_over_ideal": "1,000 runs, 5 s model, over the ideal",
    "makespan_worker_mb": "  the workers' peak PSS, MB",
}
TITLES = {
    "plain": "One agent on one tier",
    "routed": "Uptier with two tiers and its router, against the peers on one tier",
    "team": "A supervisor with two specialists",
}


def peers_setup(setup):
    """The peers have no router."""
    return "plain" if setup == "routed" else setup


def summarise(samples, setup, systems):
    """A table, and its figures for the JSON. `samples` has lists by setup, system and figure."""
    prefix = "" if setup == "plain" else f"{setup}_"
    ratios = ("better peer / Uptier", f"{RAW} / Uptier")
    table, figures = Table("median (range)", *systems, *ratios, title=TITLES[setup]), {}
    for name, description in DESCRIPTIONS.items():
        found = {
            system: samples.get((setup if system == "Uptier" else peers_setup(setup), system, name))
            for system in systems
        }
        medians = {system: median(values) for system, values in found.items() if values}
        for system, value in medians.items():
            whose = "" if name.startswith("makespan") else f"{system.lower()}_"
            figures[prefix + whose + name] = round(value, 3)
        peers, verdict, raw = medians.keys() - {"Uptier", RAW}, "", ""
        if name in COMPARED and {"Uptier", RAW} <= medians.keys():
            figures[f"{prefix}{name}_ratio_raw"] = round(medians[RAW] / medians["Uptier"], 2)
            raw = f"{medians[RAW] / medians['Uptier']:.2f}"
        if name in COMPARED and peers and "Uptier" in medians:
            better = min(peers, key=medians.get)
            ratio = round(medians[better] / medians["Uptier"], 2)
            figures |= {f"{prefix}{name}_ratio": ratio, f"{prefix}{name}_peer": better}
            verdict = f"{ratio:.2f} ({better})"
        if medians:
            table.add_row(description, *map(_cell, found.values()), verdict, raw)
    return table, figures


def _cell(values):
    if not values:
        return ""
    spread = f" ({min(values):.2f} to {max(values):.2f})" if len(values) > 1 else ""
    return f"{median(values):.2f}{spread}"
