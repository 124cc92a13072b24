"""Find the documents in the files, folders and S3 prefixes that a user names."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from uptier.documents.layout import plain
from uptier.errors import NotFoundError, RefusedError
from uptier.places import Place, is_s3, listed
from uptier_schemas.reviews import MAX_DOCUMENTS

if TYPE_CHECKING:
    from uptier.store.uploads import Stored

_CLUTTER = re.compile(
    r"\..*|~\$.*|~.*\.tmp|(eh)?thumbs\.db|desktop\.ini|icon\r|__macosx|\$recycle\.bin|@eadir"
    r"|system volume information|.*:zone\.identifier|.*_\$folder\$",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True, slots=True)
class Source:
    name: str
    """What a table shows: its path from the folder that was given. No two sources share one."""
    place: str
    """An absolute path, `s3://bucket/key`, or the id of an upload."""
    upload: "Stored | None" = None


def find_sources(places: Sequence[Place | Source], exclude: Collection[Place] = ()) -> list[Source]:
    """In the order of `places`, and within each as a file manager sorts: 2 before 10."""
    seen = set(map(_identity, exclude))
    sources = list[Source]()
    for place in places:
        found = list[Source]()
        for source in _within(place):
            if (identity := source.place if source.upload else _identity(source.place)) not in seen:
                seen.add(identity)
                found.append(source)
            if len(sources) + len(found) > MAX_DOCUMENTS:
                raise RefusedError(f"There are over {MAX_DOCUMENTS:,} documents. Review them in parts.")
        sources += sorted(found, key=lambda source: _natural(source.name))
    if not sources:
        raise NotFoundError(f"There are no documents in {', '.join(map(str, places)) or 'an empty list'}.")
    return _named_apart(sources)


def sampled(sources: list[Source], size: int | None) -> list[Source]:
    """Spread out, since neighbours are often alike."""
    size = min(size or len(sources), len(sources))
    return [sources[number * len(sources) // size] for number in range(size)]


def _within(place: Place | Source) -> Iterable[Source]:
    if isinstance(place, Source):
        return [place]
    return _objects(str(place)) if is_s3(place) else _files(place)


def _identity(place: Place) -> str:
    return f"s3{str(place)[2:]}" if is_s3(place) else os.path.realpath(Path(place).expanduser())


def _objects(place: str) -> Iterator[Source]:
    for url, within in listed(place):
        if not within:
            yield Source(plain(url.rpartition("/")[2]), url)
        elif not any(map(_CLUTTER.fullmatch, within.split("/"))):
            yield Source(plain(within), url)


def _files(place: Place) -> Iterator[Source]:
    root = os.path.expanduser(place)  # noqa: PTH111, as a Path would take "" for the working folder
    if not os.path.exists(root):  # noqa: PTH110
        raise NotFoundError(f"{place or 'An empty path'} does not exist.")
    top = Path(root).absolute()
    if not top.is_dir():
        yield Source(plain(top.name), str(top))
        return
    real_top = top.resolve()
    waiting, entered = [top], {real_top, *real_top.parents}
    while waiting:
        folder = waiting.pop()
        try:
            entries = [entry for entry in os.scandir(folder) if not _CLUTTER.fullmatch(entry.name)]
        except OSError as error:
            raise RefusedError(f"Cannot list {plain(str(folder))}: {error.strerror}.") from None
        for entry in sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name)):
            path = Path(entry.path)
            if path.is_dir():
                real = path.resolve()
                if real not in entered and not (entry.is_symlink() and real.is_relative_to(real_top)):
                    entered.add(real)
                    waiting.append(path)
            elif path.is_file() or not path.exists():  # a broken link gets a row that says so
                yield Source(plain(path.relative_to(top).as_posix()), entry.path)


def _natural(name: str) -> tuple[list[list[str | int]], str]:
    parts = (re.split(r"(\d+)", part) for part in name.casefold().split("/"))
    return [[int(each) if at % 2 else each for at, each in enumerate(part)] for part in parts], name


def _named_apart(sources: list[Source]) -> list[Source]:
    """Files of one name are told apart by the folder above, and failing that by a number."""
    counts = Counter(source.name for source in sources)
    taken = {name for name, count in counts.items() if count == 1}
    copies, named = Counter[str](), []
    for source in sources:
        name = source.name
        if counts[name] > 1:
            if not source.upload:
                name = plain("/".join(source.place.split("/")[-name.count("/") - 2 :]))
            wanted, suffix = name, PurePosixPath(name).suffix
            while name in taken:
                copies[wanted] += 1
                name = f"{wanted.removesuffix(suffix)} ({copies[wanted] + 1}){suffix}"
            taken.add(name)
        named.append(replace(source, name=name))
    return named
