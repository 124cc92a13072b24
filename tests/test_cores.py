"""A worker keeps to one core, which its children do not inherit, and leaves one that is crowded."""

import os

import psutil
import pytest

from tests.deployment import eventually
from tests.harness import call, in_turn
from uptier.cores import better_core


@pytest.mark.parametrize(
    ("idle", "cores"),
    [
        ({0: 0.0, 1: 0.05}, {0}),
        ({0: 0.5, 1: 1.0}, {0}),
        ({0: 0.0, 1: 0.3}, {0, 1}),
        ({0: 0.1, 2: 0.4, 5: 1.0, 7: 0.9}, {0, 5, 7}),
    ],
)
def test_only_a_crowded_core_is_left_and_only_for_the_roomiest(idle, cores):
    assert {better_core(0, idle, chance / 100) for chance in range(100)} == cores


def test_a_workers_threads_share_a_core_and_its_tools_have_them_all(world):
    assert world.run(in_turn(call("echo", text="a"), "Done.")).answer == "Done."
    worker = psutil.Process(world.deployment.processes["tools"].pid)
    cores_of = getattr(os, "sched_getaffinity", lambda pid: {0})

    eventually(lambda: len(set().union(*(cores_of(each.id) for each in worker.threads()))) == 1)
    assert {frozenset(cores_of(each.pid)) for each in worker.children()} == {frozenset(cores_of(0))}
