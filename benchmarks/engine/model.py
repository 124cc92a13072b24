"""The simulator, in a process of its own, playing a model that calls one tool a round and then answers."""

import multiprocessing
import time
from contextlib import contextmanager

from benchmarks.engine.agent import RESULT_BYTES, TOOLS
from tests.simulator import Call, Reply, Simulator


def task(rounds: int, number: int) -> str:
    return f"{rounds} rounds for job {number}"


class Model:
    """What the simulator saw, which is how a system's own claim to have finished is checked."""

    def __init__(self, context):
        self.url = ""
        self._seen = context.RawArray("d", 4)

    def reset(self):
        self._seen[:] = [0] * 4

    requests = property(lambda self: int(self._seen[0]))
    answers = property(lambda self: int(self._seen[1]))
    busy_seconds = property(
        lambda self: self._seen[3] - self._seen[2], doc="From the first request to the last."
    )

    def reply(self, request):
        self._seen[0] += 1
        self._seen[3] = time.monotonic()
        self._seen[2] = self._seen[2] or self._seen[3]
        assert all(len(result.text) == RESULT_BYTES for result in request.last_results)
        if request.rounds == int(request.user_texts[0].split()[0]):
            self._seen[1] += 1
            return "That is everything."
        name = f"lookup_{request.rounds % len(TOOLS)}"
        return Reply("Let me look.", [Call(name, {"query": request.user_texts[0], "page": request.rounds})])


def _serve(model, pipe):
    with Simulator(model.reply, record=False) as simulator:
        pipe.send(simulator.url)
        pipe.recv()
        pipe.send(simulator.rejections)


@contextmanager
def serving():
    context = multiprocessing.get_context("spawn")
    model, (ours, theirs) = Model(context), context.Pipe()
    process = context.Process(target=_serve, args=(model, theirs), daemon=True)
    process.start()
    model.url = ours.recv()
    yield model
    ours.send("stop")
    assert ours.recv() == [], "the simulator refused some requests"
    process.join()
