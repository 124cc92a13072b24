"""What the peers have in common: two worker processes, and the agents as Anthropic's API wants them."""

import gc
import subprocess
import sys

from benchmarks.engine import agent
from uptier import cores

_DELEGATE = {
    "name": "delegate",
    "description": "Give a specialist a part of the task, and get its report.",
    "input_schema": {
        "type": "object",
        "properties": {"agent": {"enum": list(agent.SPECIALISTS)}, "brief": {"type": "string"}},
        "required": ["agent", "brief"],
    },
}
_LOOKUPS = [
    {"name": each.name, "description": each.spec.description, "input_schema": each.spec.parameters}
    for each in agent.TOOLS.values()
]
_CACHED = {"cache_control": {"type": "ephemeral"}}

# What each role's requests hold beside the model and the messages.
ROLES = {
    "assistant": {"system": agent.PROMPT, "tools": _LOOKUPS, **_CACHED},
    "supervisor": {
        "system": "Share the task among specialists, and answer.",
        "tools": [_DELEGATE],
        **_CACHED,
    },
}


def lead_of(setup):
    return "supervisor" if setup == "team" else "assistant"


def start_workers(deployment, module, *arguments):
    """One after the other, since each begins by creating the tables."""
    for name in ("first", "second"):
        deployment.processes[name] = worker = subprocess.Popen(
            [sys.executable, "-m", module, name, *arguments],
            env=deployment.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        assert worker.stdout.readline() == b"ready\n"
    return list(deployment.processes.values())


def announce_ready():
    cores.keep_to_one()  # as Uptier's workers do
    gc.freeze()  # or every full collection walks through all that was imported
    print("ready", flush=True)
