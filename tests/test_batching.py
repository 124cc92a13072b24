"""Threads that share a round trip each still get their own result."""

import threading
from concurrent.futures import ThreadPoolExecutor

from tests.deployment import eventually
from uptier.batching import Batcher


def test_those_who_come_meanwhile_go_together_but_never_two_with_one_key_and_a_bad_item_fails_alone():
    batches, release = [], threading.Event()

    def work(items):
        batches.append(items)
        release.wait()
        return [100 // item for item in items]

    batcher = Batcher(work, key=lambda item: item % 10)
    with ThreadPoolExecutor(5) as pool:
        futures = []
        for item in (1, 2, 12, 0, 5):
            futures.append(pool.submit(batcher, item))
            eventually(lambda: len(batches) + len(batcher._waiting) == len(futures))
        release.set()

    assert batches == [[1], [2, 0, 5], [2], [0], [5], [12]]
    assert [type(each.exception()) if each.exception() else each.result() for each in futures] == [
        100,
        50,
        8,
        ZeroDivisionError,
        20,
    ]
