"""The real local model on ContractNLI (Koreeda and Manning, CC BY 4.0)."""

import json
import os
import tempfile
import time
from collections import Counter
from pathlib import Path

from uptier import Client
from uptier_workers import stack

AGREEMENTS = 10
_GOLD = {"Entailment": "Yes", "Contradiction": "No", "NotMentioned": None}


def measure(data):
    """On the shortest of the agreements after the first 30, on which retrieval was developed."""
    dev = json.loads((data / "contractnli/dev.json").read_text())
    chosen = sorted(dev["documents"][30:], key=lambda each: len(each["text"]))[:AGREEMENTS]
    asked = {
        key: f"Is this true under the agreement? {each['hypothesis']}" for key, each in dev["labels"].items()
    }
    with tempfile.TemporaryDirectory() as folder:
        os.environ["UPTIER_HOME"] = f"{folder}/home"
        files = [Path(folder, f"{each['id']}.txt") for each in chosen]
        for file, agreement in zip(files, chosen, strict=True):
            file.write_text(agreement["text"])
        try:
            with Client(os.devnull) as client:
                began = time.monotonic()
                review = client.review(
                    files, [{"question": text, "type": "yes/no"} for text in asked.values()]
                )
                assert review.wait().status == "succeeded"
                rows, minutes = {row.file: row for row in review.rows()}, (time.monotonic() - began) / 60
        finally:
            stack.down()
    pairs = [
        (_GOLD[label["choice"]], rows[file.name].cells[asked[key]])
        for file, agreement in zip(files, chosen, strict=True)
        for key, label in agreement["annotation_sets"][0]["annotations"].items()
    ]
    outcomes = Counter(_outcome(*each) for each in pairs)
    return {
        "local_cells": len(pairs),
        "local_cells_with_a_clause": sum(gold is not None for gold, _ in pairs),
        "local_accuracy_pct": 100 * outcomes["right"] / len(pairs),
        "local_commonest_label_pct": 100 * max(Counter(gold for gold, _ in pairs).values()) / len(pairs),
        **{
            f"local_{each}": outcomes[each]
            for each in ("right", "flagged", "missed_clauses", "false_fills", "wrong_values")
        },
        "local_minutes": minutes,
    }


def _outcome(gold, cell):
    if cell.status not in ("found", "not present"):
        return "flagged"
    if cell.value == gold:
        return "right"
    return "missed_clauses" if cell.value is None else "false_fills" if gold is None else "wrong_values"
