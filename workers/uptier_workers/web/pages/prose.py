"""An answer's Markdown, as the only markup that a model can put in a page."""

import json
import re

from markdown_it import MarkdownIt
from markupsafe import Markup

_MAX_CHARS = 100_000
_MAX_DEPTH = 20
# Markdown does not end bold text between a sign and a letter, as in "**9.4%**입니다". So a letter is lent.
_BEFORE_A_PARTICLE = re.compile(r"(?<=[^\w\s*])(?=\*\*[가-힣])")
_LETTER = "\ufdd0"


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Not even a link within the dashboard, which a model could dress up as anything."""
        return url.lower().startswith(("https://", "http://", "mailto:"))


# An image would tell its host, unasked, whatever a model had put in its address. And a note such as
# "[1]: report.pdf" would vanish, taken for the definition of a link.
_markdown = _Markdown("js-default", {"breaks": True, "maxNesting": _MAX_DEPTH}).disable(
    ["image", "reference"]
)


def prose(text: str) -> Markup:
    is_plain = len(text) > _MAX_CHARS or _is_json(text)
    tokens = [] if is_plain else _markdown.parse(_BEFORE_A_PARTICLE.sub(_LETTER, text))
    if is_plain or any(token.level >= _MAX_DEPTH - 1 for token in tokens):  # what is deeper has been dropped
        return Markup("<pre>{}</pre>").format(text)
    for token in tokens:
        if alignment := token.attrs.pop("style", None):  # the pages' policy forbids inline styles
            token.attrSet("class", str(alignment).removeprefix("text-align:"))
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs |= {"rel": "noreferrer", "target": "_blank", "title": child.attrs["href"]}
    return Markup(_markdown.renderer.render(tokens, _markdown.options, {}).replace(_LETTER, ""))


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False
