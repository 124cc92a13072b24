"""Scripts for the simulator that answer a review's questions."""

import json
import re
from typing import NamedTuple

ABSENT = {"status": "not present", "value": "", "quotes": []}


class Asked(NamedTuple):
    text: str
    questions: list[str]
    """The name of each, which is whatever comes before a colon or its form."""


def asked(request):
    prompt = "\n\n".join(request.user_texts)
    tag = prompt[1 : prompt.index(">")]
    text, _, questions = prompt.removeprefix(f"<{tag}>\n").partition(f"\n</{tag}>")
    return Asked(text, re.findall(r"(?m)^\d+\. (.*?)(?:: | \(|$)", questions))


def found(value, *quotes):
    return {"status": "found", "value": value, "quotes": list(quotes)}


def reply(answers):
    numbered = [
        {"id": number, "quotes": each["quotes"], "value": each["value"], "status": each["status"]}
        for number, each in enumerate(answers, 1)
    ]
    return json.dumps({"answers": numbered}, ensure_ascii=False)


def honest(knowledge):
    """It gives a question's answer where it is shown that answer's quotes, and otherwise finds nothing."""

    def script(request):
        text, questions = asked(request)
        known = (knowledge.get(name, ABSENT) for name in questions)
        return reply(each if all(quote in text for quote in each["quotes"]) else ABSENT for each in known)

    return script


def saying(answers):
    """It gives these answers whatever it is shown."""
    return lambda request: reply(answers.get(name, ABSENT) for name in asked(request).questions)


def by_model(scripts):
    return lambda request: scripts[request.model](request)
