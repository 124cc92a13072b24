"""The simulator, in a process of its own, playing a model that gives CUAD's gold answers and spans."""

import multiprocessing
from contextlib import contextmanager, suppress
from datetime import datetime

from benchmarks.review import cuad
from tests.reviewers import ABSENT, asked, found, reply
from tests.simulator import Simulator


def marked(text, contract, copy):
    """Copies differ from their first line on, so that none is answered, or cached, for another."""
    return f"{contract} {copy}\n\n{text}"


def _answer(question, label):
    if not label.spans:
        return ABSENT
    value = label.answer
    if question.type == "date":
        with suppress(ValueError):
            value = f"{datetime.strptime(value, '%m/%d/%Y'):%Y-%m-%d}"
    return found(value, *(span.text for span in label.spans))


def _serve(data, pipe):
    questions = {each.name: each for each in cuad.questions(data)}
    answers = {key: _answer(questions[key[1]], label) for key, label in cuad.labels(data).items()}

    def script(request):
        text, names = asked(request)
        return reply(answers[text[: text.index(" ")], name] for name in names)

    with Simulator(script, record=False) as simulator:
        pipe.send(simulator.url)
        while pipe.recv():
            pipe.send((simulator.bill(), simulator.rejections))
            simulator.reset()


class Gold:
    def __init__(self, pipe):
        self._pipe = pipe
        self.url = pipe.recv()

    def take_bill(self):
        """What the simulator has billed since it was last asked. Its cache is then emptied."""
        self._pipe.send(True)
        bill, rejections = self._pipe.recv()
        assert rejections == [], "the simulator refused some requests"
        return bill


@contextmanager
def serving(data):
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(data, theirs), daemon=True)
    process.start()
    yield Gold(ours)
    ours.send(False)
    process.join()
