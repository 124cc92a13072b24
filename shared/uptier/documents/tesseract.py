"""Find, install and run Tesseract. Run as a module, this installs it."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from uptier import conda, folders
from uptier.errors import UptierError

NO_OCR = "OCR could not be installed"
_NAME = "tesseract-5"
_PAGE_SECONDS = 120
_INSTALL_SECONDS = 1800
_LINE_LEVEL = "4"


@dataclass(frozen=True, slots=True)
class Word:
    """In Korean, often a single syllable."""

    text: str
    before: str
    """What parts it from the last word: nothing, a space, a line feed, or two before a paragraph."""
    confidence: float
    height: float
    """That of the middle of its line, which is surer than its own box."""
    left: int
    top: int
    right: int
    bottom: int


@cache
def program() -> Path | None:
    """The user's own if it has both languages, else one that is installed on first need."""
    if own := shutil.which("tesseract"):
        with suppress(OSError, subprocess.SubprocessError):
            languages = subprocess.run([own, "--list-langs"], capture_output=True, timeout=_PAGE_SECONDS)
            if {b"eng", b"kor"} <= set(languages.stdout.split()):
                return Path(own)
    ours = conda.prefix_of(folders.cache(), _NAME) / "bin" / "tesseract"
    if not os.access(ours, os.X_OK):
        # In a process of its own, so that a slow download is not taken for a parser that hangs.
        with suppress(subprocess.TimeoutExpired):
            subprocess.run([sys.executable, "-P", "-m", __name__], timeout=_INSTALL_SECONDS)
    return ours if os.access(ours, os.X_OK) else None


def words(tesseract: Path, picture: bytes, languages: str, *, as_one_block: bool) -> list[Word]:
    """Those in a PGM picture of 300 dots to the inch. There are none if Tesseract fails."""
    command = [str(tesseract), "stdin", "page", "-l", languages, "--dpi", "300"]
    command += ["--psm", "6" if as_one_block else "3", "-c", "preserve_interword_spaces=1"]
    command += ["-c", "tessedit_create_txt=1", "-c", "tessedit_create_tsv=1"]
    with TemporaryDirectory(prefix="uptier-") as scratch:
        try:
            subprocess.run(
                command,
                input=picture,
                cwd=scratch,
                env=os.environ | {"OMP_THREAD_LIMIT": "1"},
                capture_output=True,
                timeout=_PAGE_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError:
            return []
        text, table = (Path(scratch, name).read_text("utf-8") for name in ("page.txt", "page.tsv"))
    # The table has the words' places, but only the text tells where Korean has its spaces.
    found, at, height = list[Word](), 0, 0.0
    for row in table.split("\n")[1:-1]:
        level, _, _, _, _, _, *box, confidence, word = row.split("\t")
        left, top, across, down = map(int, box)
        if level == _LINE_LEVEL:
            height = top + down / 2
        elif (word := word.strip()) and (start := text.find(word, at)) >= 0:
            before = "\n" * min(text.count("\n", at, start) if found else 1, 2) or " " * (start > at)
            place = (height, left, top, left + across, top + down)
            found.append(Word(word, before, float(confidence), *place))
            at = start + len(word)
    return found


if __name__ == "__main__":
    try:
        conda.installed(folders.cache(), _NAME, "Tesseract", ["tesseract 5.*"])
    except UptierError as error:
        sys.exit(str(error))
