"""The XML inside a zipped document: DOCX, XLSX or HWPX."""

import posixpath
from zipfile import ZipFile

from lxml import etree

from uptier.documents.limits import MAX_XML_BYTES, check_size

Element = etree._Element
EMU_PER_POINT = 12_700


def parse(archive: ZipFile, name: str) -> Element:
    """A part that is missing is an empty one."""
    if name not in archive.NameToInfo:
        return etree.Element("missing")
    check_size(archive.getinfo(name).file_size, MAX_XML_BYTES, "MB of XML")
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    return etree.fromstring(archive.read(name), parser)


def name_of(element: Element) -> str:
    """Without the namespace, which differs between the versions of a format."""
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str | None:
    """In whichever namespace."""
    for key, value in element.items() if element is not None else ():
        if str(key).rpartition("}")[2] == name:
            return str(value)
    return None


def find(element: Element | None, path: str) -> Element | None:
    return None if element is None else element.find("{*}" + path.replace("/", "/{*}"))


def related(archive: ZipFile, part: str) -> dict[str, tuple[str, str]]:
    """The kind and name of each part that `part` refers to, by its id."""
    folder, name = posixpath.split(part)
    return {
        link.get("Id", ""): (
            link.get("Type", "").rpartition("/")[2],
            posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/"),
        )
        for link in parse(archive, posixpath.join(folder, "_rels", f"{name}.rels"))
    }
