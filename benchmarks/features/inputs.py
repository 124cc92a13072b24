"""Contracts, questions and facts: generated from a seed, or CUAD's contracts and questions."""

import random
import textwrap
from itertools import cycle, islice
from xml.sax.saxutils import escape

import yaml

from benchmarks.review import cuad
from tests import documents

_SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
_QUESTIONS, _CLAUSES, _CONTRACTS = 41, 120, 20
_PAGE_LINES, _LINE_CHARS = 45, 90


class Inputs:
    def __init__(self, data):
        self._chance = random.Random(0)
        self._words = ["".join(self._chance.choices(_SYLLABLES, k=3)) for _ in range(5000)]
        if data:
            self._contracts = list(cuad.contracts(data).values())
            self._questions = [{"name": each.name, "question": each.text} for each in cuad.questions(data)]
        else:
            self._contracts = [self._contract() for _ in range(_CONTRACTS)]
            self._questions = [
                {"name": f"Term {n}", "question": f"What is said of {self.words(4)}?"}
                for n in range(_QUESTIONS)
            ]

    def words(self, count):
        return " ".join(self._chance.choices(self._words, k=count))

    def _contract(self):
        return "\n\n".join(
            f"{n}. The parties shall {self.words(20)}. Neither may {self.words(20)}. 갑은 을에게 통지한다."
            for n in range(1, _CLAUSES + 1)
        )

    def write_questions(self, path):
        path.write_text(yaml.safe_dump(self._questions))
        return path

    def write_contracts(self, folder, count):
        folder.mkdir()
        for number in range(count):
            text = f"{self._contracts[number % len(self._contracts)]}\n\nCopy {number}."
            (folder / f"{number}.txt").write_text(text)
        return folder

    def write_document(self, path, pages):
        """A PDF or a DOCX."""
        text = " ".join(self._contracts[:5]).encode("ascii", "ignore").decode()
        lines = cycle(textwrap.wrap(text.translate(dict.fromkeys(b"()\\")), _LINE_CHARS))
        paged = [list(islice(lines, _PAGE_LINES)) for _ in range(pages)]
        if path.suffix == ".pdf":
            return documents.write_pdf(path, *(documents.lines(*page) for page in paged))
        paragraphs = (documents.paragraph(documents.run(escape(line))) for page in paged for line in page)
        return documents.write_docx(path, "".join(paragraphs))
