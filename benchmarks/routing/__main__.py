"""Measure the router on public data, beside the reference recipe."""

import argparse
import json
import tempfile
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks.routing import agents, contenders, latency, public_data, questions, starter, tau2

# Each figure's key in the JSON, and its description.
FIGURES = {
    "agentdojo_auc": "AgentDojo, AUC for a run's failure, from the finished run",
    "agentdojo_auc_query": "  from the query alone",
    "agent_apgr": "Agent pairs, APGR over cost, drafts scored",
    "agentdojo_apgr": "  gpt-4o-mini → Claude 3.7 Sonnet",
    "ko_agentbench_apgr": "  gpt-5-mini → gpt-5",
    "agent_apgr_no_drafts": "  both, drafts not scored",
    "mmlu_apgr": "MMLU, APGR on unseen subjects, from the query alone",
    "gsm8k_apgr": "GSM8K, APGR, the cheap reply scored",
    "gsm8k_apgr_query": "  from the query alone",
    "budget_kept_pct": "MMLU, 1-point budget kept, % of splits (interval: Monte Carlo error only)",
    "budget_lost_points": "  points lost",
    "budget_saving_pct": "  questions kept cheap, %",
    "budget_token_saving_pct": "  tokens kept cheap, %",
    "budget_random_saving_pct": "  kept cheap by random scores, calibrated alike, %",
    "decision_p95_ms": "One decision, p95, ms",
    "decision_cpu_p95_ms": "  by the thread's CPU clock",
    "view_cpu_p95_ms": "  of which the view",
    "decision_speedup": "  times faster, by median CPU time",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    scratch = Path(tempfile.gettempdir(), "uptier-routing-benchmark")
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
    parser.add_argument("--out", type=Path, default=scratch, help="where the plot goes")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/uptier/benchmark-embeddings")
    options = parser.parse_args()

    sets = agents.agent_data(options.data)
    mmlu, gsm8k = questions.mmlu(options.data), public_data.questions(options.data, "gsm8k")
    both = {"ours": contenders.ours(), "reference": contenders.reference(options.cache)}
    figures, routings = latency.measure(both["ours"], sets), {}
    for name, contender in both.items():
        on_agents, routings[name] = agents.measure(contender, sets)
        figures[name] |= on_agents | questions.measure(contender, mmlu, gsm8k)
    options.out.mkdir(parents=True, exist_ok=True)
    agents.plot(options.out / "agent-pairs.png", **routings)

    caption = f"The reference scores no drafts. Except for timing, {contenders.STAND_IN} replaces e5-large."
    table = Table("Value (95% interval)", "Uptier", "Reference recipe", "JSON key", caption=caption)
    for key, description in FIGURES.items():
        digits = ".3f" if "auc" in key or "apgr" in key else ".1f"
        cells = [format(own[key], digits) if key in own else "" for own in figures.values()]
        table.add_row(description, *cells, key)
    Console(width=170).print(table)
    print(f"The plot is in {options.out}.")
    elevated = starter.elevated_on_functionchat(options.data)
    print("The starter on FunctionChat's right replies, % elevated:", elevated)
    bill = tau2.bill(options.data)
    values = {name: {key: round(each.value, 3) for key, each in own.items()} for name, own in figures.items()}
    intervals = {key: [round(each.low, 3), round(each.high, 3)] for key, each in figures["ours"].items()}
    others = {"intervals": intervals, "reference": values["reference"], "functionchat_elevated_pct": elevated}
    print(json.dumps(values["ours"] | others | bill))


if __name__ == "__main__":
    main()
