"""What the fields of a question are called, and what they may hold."""

import re
from difflib import get_close_matches

from uptier.errors import RefusedError
from uptier.tabular.rows import Row, columns_by_name, folded, truth
from uptier_schemas.reviews import Question, QuestionType

MAX_QUESTION_CHARS = 4_000

KNOWN = columns_by_name(
    {
        "question": [
            *("questions", "question text", "review question", "text", "prompt", "query", "q"),
            *(
                "질문",
                "질문 내용",
                "질문 사항",
                "질문 목록",
                "질의",
                "질의 내용",
                "질의 사항",
                "문항",
                "검토 질문",
            ),
        ],
        "name": [
            *("question name", "short name", "title", "label", "heading", "header", "column", "column name"),
            *("field", "field name", "item", "항목", "항목명", "검토 항목", "이름", "제목", "명칭"),
        ],
        "type": [
            *("question type", "answer type", "response type", "data type", "field type", "kind", "format"),
            *(
                "answer format",
                "유형",
                "질문 유형",
                "답변 유형",
                "응답 유형",
                "형식",
                "답변 형식",
                "타입",
                "종류",
            ),
        ],
        "choices": [
            *("choice", "options", "option", "answer choices", "answer options", "values", "allowed values"),
            *("possible answers", "allowed answers", "enum", "선택지", "보기", "옵션", "선택 항목"),
        ],
        "description": ["instructions", "instruction", "guidance", "definition", "설명", "지침"],
    }
)
_TYPE_NAMES: dict[QuestionType, list[str]] = {
    "text": [
        *("string", "str", "free text", "short text", "long text", "open", "텍스트", "문자", "문자열"),
        *("서술", "서술형", "주관식", "단답형"),
    ],
    "yes/no": [
        *("boolean", "bool", "y/n", "yes or no", "true/false", "t/f", "예/아니오", "예/아니요", "네/아니오"),
        *("네/아니요", "여부", "유무", "참/거짓", "o/x"),
    ],
    "date": ["날짜", "일자", "날짜형", "연월일"],
    "number": [
        *("numeric", "num", "integer", "int", "float", "decimal", "amount", "money", "currency", "percent"),
        *("percentage", "숫자", "숫자형", "수치", "금액", "비율"),
    ],
    "choice": [
        *("choices", "single choice", "multiple choice", "one of", "select", "option", "options", "enum"),
        *("dropdown", "category", "선택", "선택형", "선택지", "객관식"),
    ],
}
_TYPES = {folded(name): kind for kind, others in _TYPE_NAMES.items() for name in (kind, *others)}
_TAG = re.compile(r"\[([^\[\]]+)\]$|(?<=[?\uff1f]) ?\(([^()]+)\)$")
_SENTENCE_ENDS = ("?", "\uff1f", ".")
# The first that is found parts the choices. A comma in 1,000 or in brackets does not, nor the slash in N/A.
_SEPARATORS = (
    r"\|",
    r"\n",
    ";",
    r"(?:(?<!\d),|,(?!\d{3}(?!\d)))(?![^()]{0,200}\))",
    " / ",
    r"(?i)(?<!\bn)/|/(?!a\b)",
)
_FAILED_FORMULA = re.compile(r"#(REF!|VALUE!|NAME\?|DIV/0!|N/A|NUM!|NULL!)")


def type_named(name: str) -> QuestionType | None:
    return _TYPES.get(folded(name))


def asks(text: object) -> bool:
    """Whether it is plainly a question, and no heading."""
    if not isinstance(text, str):
        return False
    tag = _TAG.search(text)
    return "?" in text or "\uff1f" in text or bool(tag and _tag_type(tag[1]))


def check_column(where: str, name: str) -> None:
    """Refuse a name that is nearly one of ours."""
    meant = folded(name)
    swapped = [each for each in KNOWN if sorted(each) == sorted(meant) and each[0] == meant[0]]
    alike = [each for each in KNOWN if abs(len(each) - len(meant)) <= 1 and each[0] == meant[:1]]
    noted = folded(re.sub(r"\(.*", "", name))  # "Type (text, date…)"
    close = swapped or get_close_matches(meant, alike, n=1, cutoff=0.8) or ([noted] if noted in KNOWN else [])
    if close and meant not in KNOWN and meant not in ("questionid", "questionno"):
        raise RefusedError(f"{where}: unknown field {name!r}. Did you mean {KNOWN[close[0]]!r}?")


def question_of(row: Row, *, name_will_do: bool) -> Question:
    """`name_will_do` where the whole list is only names, such as "Effective date"."""
    if sum(len("".join(cell)) for cell in row.cells.values()) > 2 * MAX_QUESTION_CHARS:
        raise _too_long(row)
    written = (row.text(column) or "" for column in ("name", "question", "description"))
    name, asked, description = (" ".join(text.split()) for text in written)
    if not (asked or description):
        if not (name and name_will_do):
            raise row.refusal("there is no question. Write it under `question`, or remove the entry.")
        name, asked = "", name
    asked, tag = _untagged(row, asked)
    text = f"{asked} {description}".strip()
    if len(name) + len(text) > MAX_QUESTION_CHARS:
        raise _too_long(row)
    if not folded(text) or _FAILED_FORMULA.fullmatch(asked) or _FAILED_FORMULA.fullmatch(name):
        raise row.refusal(f"{asked or tag!r} is not a question. Write it out, or remove it.")
    kind, choices = _answers(row, tag)
    return Question(name=name or asked or text, text=text, type=kind, choices=choices)


def _too_long(row: Row) -> RefusedError:
    return row.refusal(f"the question is over {MAX_QUESTION_CHARS:,} characters. Shorten it, or split it.")


def _untagged(row: Row, text: str) -> tuple[str, str | None]:
    """The text, and the type at its end. Other brackets are part of it, as in "Who signs for [Buyer]"."""
    if not (found := _TAG.search(text)):
        return text, None
    before, tag = text[: found.start()].rstrip(), found[1] or found[2]
    if found[2]:  # round brackets more often hold a hint, such as "(amount, currency)"
        is_type = bool(type_named(tag)) and not row.cells.keys() & {"type", "choices"}
    else:
        misspelt = before.endswith(_SENTENCE_ENDS) or get_close_matches(folded(tag), _TYPES, cutoff=0.8)
        is_type = bool(_tag_type(tag) or (misspelt and "type" not in row.cells))
    return (before, tag) if is_type else (text, None)


def _tag_type(tag: str | None) -> tuple[QuestionType, list[str]] | None:
    """From "date", "choice: a | b" or "a | b"."""
    name, *rest = re.split(r"[:\uff1a]", tag or "", maxsplit=1)
    if kind := type_named(name):
        return kind, _split("".join(rest))
    return ("choice", _split(tag)) if tag and "|" in tag else None


def _answers(row: Row, tag: str | None) -> tuple[QuestionType, tuple[str, ...]]:
    """The type and its choices."""
    cell = row.cells.get("choices", [])
    choices = (
        _split(cell) if isinstance(cell, str) and not re.match(r'\[\s*["\]]', cell) else row.texts("choices")
    )
    kinds = set[QuestionType]()
    for written in filter(None, (row.text("type"), tag)):
        if not (typed := _tag_type(written)):
            raise row.refusal(f"unknown type {written!r}. Write one of: {', '.join(_TYPE_NAMES)}.")
        kinds.add(typed[0])
        choices = [*choices, *typed[1]]
    if len(kinds) > 1:
        raise row.refusal(f"the question has two types, {' and '.join(sorted(kinds))}. Keep one.")
    kind: QuestionType = kinds.pop() if kinds else "choice" if choices else "text"
    distinct: dict[str, str] = {}
    for choice in choices:
        distinct.setdefault(" ".join(choice.casefold().split()), " ".join(choice.split()))
    if kind == "choice":
        if len(distinct) < 2:
            raise row.refusal("a choice needs two or more choices. Write them as `a | b`.")
        return kind, tuple(distinct.values())
    if choices and not (kind == "yes/no" and set(map(truth, choices)) == {True, False}):
        raise row.refusal(f"a {kind} question has no choices. Remove them, or make its type `choice`.")
    return kind, ()


def _split(choices: str) -> list[str]:
    choices = re.sub(r"^\[([^\[\]]*)\]$", r"\1", choices.strip())
    parts = next((parts for each in _SEPARATORS if len(parts := re.split(each, choices)) > 1), [choices])
    return [part.strip() for part in parts if part.strip()]
