"""Write a review as XLSX, CSV or JSONL. Rows pass through one at a time, however many there are."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import get_args

from uptier.errors import RefusedError, unknown
from uptier.places import Place, is_s3, published
from uptier.review.export.plain import write_csv, write_jsonl
from uptier_schemas.reviews import Format, ReviewReport, Row

_Writer = Callable[[Path, ReviewReport, Iterable[Row]], None]


MEDIA_TYPES: dict[Format, str] = {
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/jsonl",
}


def checked_format(name: Format) -> Format:
    if name not in get_args(Format):
        raise RefusedError(unknown("format", name, get_args(Format)))
    return name


def check_place(place: Place) -> None:
    """Refuse now what `export` would refuse once the review is paid for."""
    _writer(place)
    try:
        with published(place):
            if not is_s3(place) and Path(place).expanduser().is_dir():
                raise RefusedError(f"{place} is a folder. Name a file.")
    except OSError as error:
        raise RefusedError(f"Cannot write {place}: {error.strerror}.") from None


def export(place: Place, report: ReviewReport, rows: Iterable[Row]) -> None:
    """The extension picks the format. A file that is already there is replaced only by a whole one."""
    write = _writer(place)
    with published(place) as path:
        write(path, report, rows)


def _writer(place: Place) -> _Writer:
    match Path(place).suffix.lower():
        case ".xlsx":
            from uptier.review.export.workbook import write_xlsx

            return write_xlsx
        case ".csv":
            return write_csv
        case ".jsonl":
            return write_jsonl
    raise RefusedError(f"Cannot tell the format of {place}. End its name with .xlsx, .csv or .jsonl.")
