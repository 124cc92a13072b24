"""Threads that share a round trip each still get their own result."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.deployment import eventually
from uptier.batching import Batcher
from uptier.urgency import is_urgent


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


def test_an_urgent_item_goes_in_the_next_batch():
    batches, release = [], threading.Event()
    batcher = Batcher(lambda items: batches.append(items) or (release.wait() and items), key=id)

    def ask(item):
        is_urgent.set(item == 99)
        return batcher(item)

    with ThreadPoolExecutor(100) as pool:
        for item in range(100):
            pool.submit(ask, item)
            while len(batches) + len(batcher._waiting) <= item:
                time.sleep(0.001)
        release.set()

    assert batches[1][:3] == [1, 99, 2]
