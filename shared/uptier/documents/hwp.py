"""Hangul's binary format. It holds what HWPX holds, so its records are put into HWPX's elements and read so.

syhwp's own text lacks tabs, hard spaces, clause numbers and the marks of notes, so only its records are used.
"""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from struct import iter_unpack, unpack_from

from lxml import etree
from olefile import OleFileIO
from syhwp._hwp5 import _open_distributed
from syhwp._records import iter_records

from uptier.documents.hwpx import NUMBER_STYLES, Reader
from uptier.documents.kinds import ENCRYPTED
from uptier.documents.limits import MAX_XML_BYTES, check_size
from uptier.documents.packages import Element
from uptier.errors import UnreadableError
from uptier_schemas.documents import Document

_COMPRESSED, _LOCKED, _DISTRIBUTED, _TRACKED = 0x1, 0x2 | 0x10 | 0x100 | 0x400, 0x4, 0x4000
_CHAR_SHAPE, _NUMBERING, _PARA_SHAPE = 21, 23, 25
_PARAGRAPH, _TEXT, _LOOKS, _CONTROL, _LIST, _TABLE = 66, 67, 68, 71, 72, 77
_OLE, _PICTURE, _EQUATION, _MEMO = 84, 85, 88, 93
_HOLDERS = {
    "fn  ": "footNote",
    "en  ": "endNote",
    "head": "header",
    "foot": "footer",
    "tcmt": "hiddenComment",
}
_CHARACTERS = {9: "\t", 10: "\n", 24: "-", 30: " ", 31: " "}
_ANCHORS = {1, 2, 3, 11, 12, 14, 15, 16, 17, 18, 21, 22, 23}
"""Characters that stand for the paragraph's next control."""
_WIDE = _ANCHORS | {4, 5, 6, 7, 8, 9, 19, 20}
"""Those that take eight code units."""


@dataclass(slots=True)
class _Record:
    tag: int
    data: bytes
    children: list["_Record"] = field(default_factory=list)

    def each(self, tag: int) -> Iterator["_Record"]:
        return (child for child in self.children if child.tag == tag)

    def number(self, at: int, layout: str = "<H") -> int:
        return int(unpack_from(layout, self.data, at)[0])

    def string(self, at: int) -> str:
        return _decoded(self.data[at + 2 : at + 2 + 2 * self.number(at)])


def read(path: Path) -> Document:
    with OleFileIO(str(path)) as container:
        (flags,) = unpack_from("<I", container.openstream("FileHeader").read(), 36)
        if flags & _LOCKED:
            raise UnreadableError(ENCRYPTED)
        folder = "ViewText" if flags & _DISTRIBUTED else "BodyText"
        count = sum(len(entry) == 2 and entry[0] == folder for entry in container.listdir())
        sections = (_section(_records(container, f"{folder}/Section{at}", flags)) for at in range(count))
        document = Reader(_header(_records(container, "DocInfo", flags))).document(sections)
    if flags & _TRACKED:
        gap = "its tracked changes (deleted words may still show: accept the changes, or save it as HWPX)"
        return document.model_copy(update={"gaps": (*document.gaps, gap)})
    return document


def _records(container: OleFileIO, name: str, flags: int) -> _Record:
    data = container.openstream(name).read()
    if len(data) < container.get_size(name):
        raise ValueError("it is cut short")
    if name.startswith("ViewText"):
        data = _open_distributed(data)
    if flags & _COMPRESSED:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        data = inflater.decompress(data, MAX_XML_BYTES + 1)
        check_size(len(data), MAX_XML_BYTES, "MB unpacked")
        if not inflater.eof:
            raise ValueError("it is cut short")
    lineage = [_Record(0, b"")]
    for tag, level, payload in iter_records(data):
        del lineage[level + 1 :]
        lineage[-1].children.append(record := _Record(tag, payload))
        lineage.append(record)
    return lineage[0]


def _add(parent: Element, name: str, **attributes: object) -> Element:
    return etree.SubElement(parent, name, {key: str(value) for key, value in attributes.items()})


def _decoded(data: bytes) -> str:
    return re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", data.decode("utf-16-le", "replace"))


def _header(root: _Record) -> Element:
    header = etree.Element("head")
    settings = _Record(0, b"", [each for group in root.children for each in (group, *group.children)])
    for key, shape in enumerate(settings.each(_PARA_SHAPE)):
        bits = shape.number(0, "<I")
        kind = ("NONE", "OUTLINE", "NUMBER", "BULLET")[bits >> 23 & 3]
        _add(
            _add(header, "paraPr", id=key), "heading", type=kind, level=bits >> 25 & 7, idRef=shape.number(30)
        )
    for key, shape in enumerate(settings.each(_CHAR_SHAPE)):
        bits, look = shape.number(46, "<I"), _add(header, "charPr", id=key)
        if bits >> 15 & 1:
            _add(look, "supscript")
        if bits >> 18 & 7:
            _add(look, "strikeout", shape="SOLID" if bits >> 26 & 15 < 13 else "3D")
    styles = dict(enumerate(NUMBER_STYLES))
    for key, record in enumerate(settings.each(_NUMBERING), 1):
        numbering, at = _add(header, "numbering", id=key), 0
        for level in range(1, 8):
            head = _add(numbering, "paraHead", level=level, numFormat=styles.get(record.number(at) >> 5 & 15))
            head.text = record.string(at + 12)
            at += 14 + 2 * record.number(at + 12)
        starts = record.data[at + 2 : at + 30]
        for head, (start,) in zip(numbering, iter_unpack("<I", starts), strict=False):
            head.set("start", str(start))
    return header


def _section(root: _Record) -> Element:
    section = etree.Element("sec")
    for record in root.each(_PARAGRAPH):
        _paragraph(section, record)
    return section


def _paragraph(parent: Element, record: _Record) -> None:
    paragraph = _add(parent, "p", paraPrIDRef=record.number(8))
    data = b"".join(each.data for each in record.each(_TEXT))
    units = [unit for (unit,) in iter_unpack("<H", data)]
    looks = [pair for each in record.each(_LOOKS) for pair in iter_unpack("<II", each.data)] or [(0, 0)]
    controls, at = record.each(_CONTROL), 0
    for (_, look), (end, _) in pairwise([*looks, (len(units), 0)]):
        run, start, end = _add(paragraph, "run", charPrIDRef=look), at, min(end, len(units))
        while at < end:
            if (unit := units[at]) >= 32:
                at += 1
                continue
            _add(run, "t").text = _decoded(data[2 * start : 2 * at]) + _CHARACTERS.get(unit, "")
            if unit in _ANCHORS and (control := next(controls, None)):
                _control(run, control)
            start = at = at + (8 if unit in _WIDE else 1)
        _add(run, "t").text = _decoded(data[2 * start : 2 * at])
    for control in controls:
        _control(paragraph, control)
    holder = "header"  # the last paragraph also carries the master pages, and then the memos
    for child in record.children:
        if child.tag == _MEMO:
            holder = "hiddenComment"
        elif child.tag == _PARAGRAPH:
            _paragraph(_add(_add(paragraph, holder), "subList"), child)


def _control(run: Element, record: _Record) -> None:
    kind = record.data[3::-1].decode("latin-1")
    if kind == "tbl ":
        _table(_add(run, "tbl"), record)
    elif kind == "secd":
        _add(run, "secPr", outlineShapeIDRef=record.number(18))
    elif kind == "atno":
        counted = {3: "PICTURE", 4: "TABLE"}.get(record.number(4) & 15)
        _add(run, "autoNum", numType=counted, num=record.number(8))
    elif kind == "tcps":
        _add(run, "compose", composeText=record.string(4))
    elif kind == "tdut":
        _add(run, "t").text = record.string(4)
    else:
        _contents(_add(run, _HOLDERS.get(kind, "ctrl")), record, record)


def _contents(holder: Element, record: _Record, control: _Record) -> None:
    paragraphs = _add(holder, "subList")
    for child in record.children:
        if child.tag == _PARAGRAPH:
            _paragraph(paragraphs, child)
        elif child.tag == _EQUATION:
            _add(holder, "script").text = child.string(4)
        elif child.tag == _PICTURE:
            _add(_add(holder, "pic"), "sz", width=control.number(16, "<I"), height=control.number(20, "<I"))
        elif child.tag == _OLE:
            _add(holder, "ole")
        elif child.children:
            _contents(holder, child, control)


def _table(table: Element, record: _Record) -> None:
    """The paragraphs before the table's own record are its caption. After it, each list is a cell."""
    paragraphs, rows, has_begun = _add(_add(table, "caption"), "subList"), dict[int, Element](), False
    for child in record.children:
        has_begun |= child.tag == _TABLE
        if child.tag == _PARAGRAPH:
            _paragraph(paragraphs, child)
        elif child.tag == _LIST and has_begun:
            if (row := child.number(10)) not in rows:
                rows[row] = _add(table, "tr")
            _add(cell := _add(rows[row], "tc"), "cellAddr", colAddr=child.number(8))
            paragraphs = _add(cell, "subList")
