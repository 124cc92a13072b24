"""Keep all of a worker's threads on one core at a time.

The GIL lets only one of them run anyway, and handing it from core to core costs a busy worker a third of its
CPU. Linux can then no longer move the worker off a crowded core, so the worker does that itself.
"""

import os
import random
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

_TICK_SECONDS = 0.2
_AT_WORK = 0.02  # of a core; below that, where it runs does not matter
_CROWDED = 0.15  # of a core's time is idle, or less
_ROOMIER = 0.2

_allowed: set[int] = set()


def keep_to_one() -> None:
    """Only Linux offers it."""
    if sys.platform == "linux" and len(allowed := os.sched_getaffinity(0)) > 1:
        _allowed.update(allowed)
        threading.Thread(target=_follow_the_room, name="cores", daemon=True).start()


def set_free(pid: int) -> None:
    """For a child that has just been started, and has inherited the one core."""
    if sys.platform == "linux" and _allowed:
        with suppress(OSError):
            os.sched_setaffinity(pid, _allowed)


def better_core(core: int, idle: Mapping[int, float], chance: float) -> int:
    """`idle` is each core's share. Only half of the time, or two workers on a core would move together."""
    most = max(idle.values())
    roomier = [each for each, share in idle.items() if share > most - _ROOMIER]
    if idle[core] > _CROWDED or core in roomier or chance >= 0.5:
        return core
    return roomier[int(2 * chance * len(roomier))]


def _follow_the_room() -> None:
    import psutil

    def idle_seconds() -> dict[int, float]:
        times = enumerate(psutil.cpu_times(percpu=True))
        return {core: each.idle + each.iowait for core, each in times if core in _allowed}

    def move(core: int) -> None:
        for _ in range(2):  # the second time, for those that were started meanwhile
            for thread in Path("/proc/self/task").iterdir():
                with suppress(OSError):  # it has just ended
                    os.sched_setaffinity(int(thread.name), {core})

    if idle_seconds().keys() != _allowed:  # a container may be shown other cores than it has
        return
    move(core := random.choice(list(_allowed)))
    before: dict[int, float] = {}
    while True:
        began, cpu_seconds = time.monotonic(), time.process_time()
        time.sleep(_TICK_SECONDS)
        seconds = time.monotonic() - began
        now = idle_seconds() if time.process_time() - cpu_seconds > _AT_WORK * seconds else {}
        if core in now.keys() & before.keys():
            idle = {each: (now[each] - before[each]) / seconds for each in now.keys() & before.keys()}
            if core != (core := better_core(core, idle, random.random())):
                move(core)
        before = now
