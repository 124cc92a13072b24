"""The command that shows a file as a model sees it."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from uptier_workers.cli.output import Json, say, say_json, tell


def read(
    file: Annotated[
        Path, Argument(metavar="FILE", help="PDF, DOCX, HWP, HWPX, XLSX, HTML, EML or any text.")
    ],
    as_json: Json = False,
) -> None:
    """Print the text that a model would see in a file."""
    from uptier.documents.attachments import open_document
    from uptier.documents.layout import with_pages

    document = open_document(file)
    if as_json:
        say_json(document)
    else:
        say(with_pages(document).replace("\f", "\n").removesuffix("\n"))
    if not document.text.strip():
        tell(f"{file} is empty.")
    for gap in document.gaps:
        tell(f"Not read: {gap}")


COMMANDS = (read,)
