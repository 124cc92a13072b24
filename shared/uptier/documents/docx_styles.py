"""What a Word paragraph takes from its style and its list: its number, and whether it is shown."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from uptier.documents.numbering import Level, Outline
from uptier.documents.packages import Element, attribute, find

_MAX_STYLE_DEPTH = 50


def value(element: Element | None, path: str) -> str | None:
    return attribute(find(element, path), "val")


def is_on(switch: Element | None) -> bool:
    return switch is not None and attribute(switch, "val") not in ("0", "false", "off")


class Styles:
    def __init__(self, styles: Element, numbering: Element) -> None:
        self._styles = {attribute(each, "styleId"): each for each in styles.iterfind("{*}style")}
        self._inherited: dict[tuple[str | None, str], Element | None] = {}
        self._lists = {attribute(each, "numId"): each for each in numbering.iterfind("{*}num")}
        self._schemes = {
            attribute(each, "abstractNumId"): each for each in numbering.iterfind("{*}abstractNum")
        }
        self._levels: dict[str, dict[int, Level]] = {}
        self._outlines = defaultdict[Element, Outline](Outline)
        self._begun = set[tuple[str, int]]()

    def run_has(self, run: Element, switch: str) -> bool:
        properties = find(run, "rPr")
        if properties is None:
            return False
        own = find(properties, switch)
        return is_on(self._from_style(value(properties, "rStyle"), f"rPr/{switch}") if own is None else own)

    def number(self, properties: Element | None) -> str:
        """Counts the paragraph, so ask once for each, in order."""
        style = value(properties, "pStyle")
        list_id = value(properties, "numPr/numId") or attribute(
            self._from_style(style, "pPr/numPr/numId"), "val"
        )
        if not list_id or (scheme := self._scheme(list_id)) is None:
            return ""
        depth = int(value(properties, "numPr/ilvl") or self._depth_of(style, scheme))
        if list_id not in self._levels:
            self._levels[list_id] = self._levels_of(list_id, scheme)
        # Lists of one scheme share their count, except where one says that it starts again.
        outline = self._outlines[scheme]
        if (list_id, depth) not in self._begun:
            self._begun.add((list_id, depth))
            if any(at == depth and value(each, "startOverride") for at, each in self._overrides(list_id)):
                outline.counts.pop(depth, None)
        return outline.next(self._levels[list_id], depth)

    def _lineage(self, style: str | None) -> Iterator[Element]:
        for _ in range(_MAX_STYLE_DEPTH):
            if (found := self._styles.get(style)) is None:
                return
            yield found
            style = value(found, "basedOn")

    def _from_style(self, style: str | None, path: str) -> Element | None:
        if (style, path) not in self._inherited:
            settings = (find(each, path) for each in self._lineage(style))
            self._inherited[style, path] = next((each for each in settings if each is not None), None)
        return self._inherited[style, path]

    def _depth_of(self, style: str | None, scheme: Element) -> str:
        linked = {value(level, "pStyle"): attribute(level, "ilvl") for level in scheme.iterfind("{*}lvl")}
        for each in self._lineage(style):
            if depth := linked.get(attribute(each, "styleId")) or value(each, "pPr/numPr/ilvl"):
                return depth
        return "0"

    def _scheme(self, list_id: str | None, may_follow: bool = True) -> Element | None:
        scheme = self._schemes.get(value(self._lists.get(list_id), "abstractNumId"))
        if may_follow and (link := value(scheme, "numStyleLink")):
            return self._scheme(value(self._styles.get(link), "pPr/numPr/numId"), may_follow=False)
        return scheme

    def _overrides(self, list_id: str) -> Iterator[tuple[int, Element]]:
        return (
            (int(attribute(each, "ilvl") or 0), each)
            for each in self._lists[list_id].iterfind("{*}lvlOverride")
        )

    def _levels_of(self, list_id: str, scheme: Element) -> dict[int, Level]:
        levels = {int(attribute(each, "ilvl") or 0): _level(each) for each in scheme.iterfind("{*}lvl")}
        for depth, override in self._overrides(list_id):
            if (own := find(override, "lvl")) is not None:
                levels[depth] = _level(own)
            if depth in levels and (start := value(override, "startOverride")):
                levels[depth] = replace(levels[depth], start=int(start))
        return {depth: level for depth, level in levels.items() if 0 <= depth < 9}


def _level(element: Element) -> Level:
    restart = value(element, "lvlRestart")
    return Level(
        pattern=value(element, "lvlText") or "",
        style=value(element, "numFmt") or value(element, "AlternateContent/Fallback/numFmt") or "decimal",
        start=int(value(element, "start") or 0),
        is_legal=is_on(find(element, "isLgl")),
        restarts_after=None if restart is None else int(restart),
    )
