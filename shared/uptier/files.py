"""Read the files that users hand over: attachments, lists of jobs, and logs."""

import codecs
import gzip
import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from uptier.errors import RefusedError
from uptier_schemas.base import storable

MAX_FILE_BYTES = 20_000_000
MAX_JOBS_BYTES = 200_000_000
_ENCODINGS = ("ascii", "utf-8", "utf-16", "cp949", "cp1252")
_NOT_TEXT = (b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BETWEEN_VALUES = re.compile(r"[\s,\[\]\ufeff]*")


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES, *, gzipped: bool = False) -> str:
    try:
        with path.expanduser().open("rb") as file:
            data = (gzip.GzipFile(fileobj=file) if gzipped else file).read(max_bytes + 1)
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise RefusedError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    if len(data) > max_bytes:
        raise RefusedError(f"{path} is over the limit of {max_bytes // 1_000_000} MB.")
    if (text := decode(data)) is None:
        raise RefusedError(f"{path} is not text, or its encoding is not clear. Save it as UTF-8 text.")
    return text


def decode(data: bytes) -> str | None:
    from chardet import EncodingEra, detect

    telling = b"\n".join(line for line in data.splitlines() if not line.isascii()) or data
    # A guess at any other encoding is refused: it may be a short text in one of ours, taken for another.
    encoding = detect(telling, encoding_era=EncodingEra.MODERN_WEB, prefer_superset=True)["encoding"]
    if encoding and codecs.lookup(encoding).name.startswith(_ENCODINGS) and not data.startswith(_NOT_TEXT):
        with suppress(UnicodeError):
            return data.decode(encoding)
    return None


def check_readable(path: Path) -> None:
    if not os.access(storable(str(path.expanduser())), os.R_OK):
        read_text(path)  # which says why


def json_values(text: str, source: object, decoder: json.JSONDecoder) -> Iterator[tuple[int, Any]]:
    """Each value and the line where it starts: one to a line, spread over several, or in an array."""
    start, end, line = 0, 0, 1
    while (following := _skip(text, end)) < len(text):
        line += text.count("\n", start, following)
        start = following
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise RefusedError(
                f"{source}, line {line}: not valid JSON ({getattr(error, 'msg', 'too deep or long')})."
            ) from None
        yield line, value


def read_jobs(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each job's line and fields."""
    text = read_text(path, MAX_JOBS_BYTES)
    for line, fields in json_values(text, path, json.JSONDecoder(parse_float=Decimal)):
        if not isinstance(fields, dict):
            raise RefusedError(f'{path}, line {line}: a job is an object such as {{"task": "…"}}.')
        job = {name.strip().lower(): value for name, value in fields.items() if value not in (None, "")}
        if isinstance(files := job.get("files"), list):
            job["files"] = [
                path.parent / Path(each).expanduser() if isinstance(each, str) else each for each in files
            ]
        yield line, job


def _skip(text: str, at: int) -> int:
    match = _BETWEEN_VALUES.match(text, at)
    assert match
    return match.end()
