"""Whether true quotes and answers pass the checks, and altered quotes do not."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from time import process_time

from benchmarks.review import cuad
from uptier.documents.readers import read_document
from uptier.errors import CheckError
from uptier.review.checks.quotes import Original
from uptier.review.checks.values import checked_value
from uptier_schemas.documents import Document
from uptier_schemas.reviews import Quote

# These owe nothing to the checks' own lists.
_NEGATION = re.compile(
    r"\b(?:not|no|never|neither|nor|none|nothing|without)\b(?!\.)\s*|(?<=\bcan)not\b|\bnon-?\s*"
    r"|\bun(?=limited|reasonabl|lawful|authori|condition|paid|able|restrict)|\bir(?=revocabl)",
    re.I,
)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")


def measure(data: Path) -> dict[str, float | int]:
    return _quotes(data) | _answers(data)


def alterations(text: str) -> Iterator[str]:
    """With each negation dropped, each number changed in three ways, and each decimal point moved."""
    for match in _NEGATION.finditer(text):
        yield text[: match.start()] + text[match.end() :]
    for match in _NUMBER.finditer(text):
        number = match[0]
        changed = {number[:-1] + str((int(number[-1]) + 1) % 10), "1" + number}
        if number[1:2].isdigit() and number[0] != "0":
            changed.add(number[1:])
        digits = re.sub(r"\D", "", number)
        changed |= {f"{digits[:at]}.{digits[at:]}" for at in range(1, len(digits))}
        if "." in number:
            changed.add(number.replace(".", ""))
        for other in sorted(changed - {number, number.replace(",", "")}):
            yield text[: match.start()] + other + text[match.end() :]


def _quotes(data: Path) -> dict[str, float | int]:
    spans: dict[str, list[str]] = defaultdict(list)
    for (doc, _), label in cuad.labels(data).items():
        spans[doc] += [span.text for span in label.spans]
    count = Counter[str]()
    seconds = 0.0
    for path in sorted((data / "cuad/pdf").glob("*.pdf")):
        document = read_document(path)
        started = process_time()
        original = Original(document)
        cited = [_verified(original, text) for text in spans[path.stem]]
        seconds += process_time() - started
        count.update(documents=1, chars=len(document.text), spans=len(cited))
        count["located"] += sum(bool(quotes) and all(quote.page for quote in quotes) for quotes in cited)
        words = _words(document.text)
        for text in spans[path.stem]:
            for altered in alterations(text):
                count["altered"] += 1
                if _verified(original, altered):
                    count["elsewhere" if _stands_elsewhere(altered, text, words) else "accepted"] += 1
    return {
        "quotes_located_pct": round(100 * count["located"] / count["spans"], 2),
        "quotes_located": count["located"],
        "quotes_tried": count["spans"],
        "altered_quotes_accepted": count["accepted"],
        "altered_quotes_true_elsewhere": count["elsewhere"],
        "altered_quotes_tried": count["altered"],
        "quote_check_cpu_ms_per_document": round(1000 * seconds / count["documents"], 1),
        "quote_check_chars_per_document": count["chars"] // count["documents"],
    }


def _answers(data: Path) -> dict[str, float | int]:
    """Each gold answer against its own spans alone, though many were worked out from other clauses too."""
    originals = {doc: Original(Document(text=text)) for doc, text in cuad.contracts(data).items()}
    questions = {question.name: question for question in cuad.questions(data)}
    tried, passed = Counter[str](), Counter[str]()
    for (doc, name), label in cuad.labels(data).items():
        if not (label.spans and label.answer):
            continue
        quotes = [originals[doc].cite(span.start, span.end).text for span in label.spans]
        kinds = ["gold_answers"]
        if questions[name].type != "yes/no" and re.search(r"\d", label.answer):
            kinds.append("gold_answers_with_digits")
        tried.update(kinds)
        with suppress(CheckError):
            checked_value(questions[name], label.answer, quotes)
            passed.update(kinds)
    figures: dict[str, float | int] = {}
    for kind, total in tried.items():
        figures |= {f"{kind}_passed_pct": round(100 * passed[kind] / total, 1), f"{kind}_tried": total}
    return figures


def _verified(original: Original, quote: str) -> list[Quote]:
    try:
        return original.verify(quote)
    except CheckError:
        return []


def _words(text: str) -> str:
    return "".join(f"<{word}>" for word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold()))


def _stands_elsewhere(altered: str, true: str, document_words: str) -> bool:
    """Whether the document has these very words and numbers, other than as a part of the true quote."""
    return _words(altered) in document_words.replace(_words(true), "|")
