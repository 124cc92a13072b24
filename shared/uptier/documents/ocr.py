"""Read a picture of a page with Tesseract, in English and Korean. Run as a module, this installs it."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from uptier import conda, folders
from uptier.errors import UptierError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

NO_OCR = "OCR could not be installed"
_NAME = "tesseract-5"
_PAGE_SECONDS = 120
_INSTALL_SECONDS = 1800
_SURE_WORD = 60
_SURE_SHARE = 0.85
_STRAY_INK = 0.01
_INK_CONTRAST = 80
_FIND_LAYOUT, _ONE_BLOCK = "3", "6"


@dataclass(frozen=True, slots=True)
class Reading:
    text: str = ""
    sure_chars: int = 0
    unsure_chars: int = 0
    stray_ink: float = 0
    """The share of the page's ink that lies outside the words."""

    @property
    def share_sure(self) -> float:
        return self.sure_chars / (self.sure_chars + self.unsure_chars or 1)

    @property
    def is_sure(self) -> bool:
        return self.share_sure >= _SURE_SHARE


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


def recognise(tesseract: Path, pixels: "NDArray[np.uint8]", dpi: int) -> Reading:
    """A page that reads badly is tried on its head and on each side."""
    import numpy as np

    tries = []
    for quarter_turns in (0, 2, 1, 3):
        turned = np.rot90(pixels, quarter_turns)
        tries.append((reading := _run(tesseract, turned, dpi, _FIND_LAYOUT), turned))
        if reading.is_sure:
            break
    reading, turned = max(tries, key=lambda each: each[0].sure_chars * each[0].share_sure)
    # The search for columns takes smudged words for pictures, and drops them without a sign.
    if reading.stray_ink > _STRAY_INK:
        as_block = _run(tesseract, turned, dpi, _ONE_BLOCK)
        if as_block.sure_chars > 1.01 * reading.sure_chars and as_block.is_sure >= reading.is_sure:
            return as_block
    return reading


def _run(tesseract: Path, pixels: "NDArray[np.uint8]", dpi: int, mode: str) -> Reading:
    height, width = pixels.shape
    # Without the last setting, Korean comes out with a space after every syllable.
    settings = ("tessedit_create_txt=1", "tessedit_create_tsv=1", "preserve_interword_spaces=1")
    with TemporaryDirectory(prefix="uptier-") as scratch:
        Path(scratch, "page.pgm").write_bytes(b"P5 %d %d 255\n" % (width, height) + pixels.tobytes())
        try:
            subprocess.run(
                [tesseract, "page.pgm", "page", "-l", "kor+eng", "--dpi", str(dpi), "--psm", mode]
                + [word for setting in settings for word in ("-c", setting)],
                cwd=scratch,
                env=os.environ | {"OMP_THREAD_LIMIT": "1"},
                capture_output=True,
                timeout=_PAGE_SECONDS,
                check=True,
            )
        except subprocess.SubprocessError:
            return Reading()
        text, table = (Path(scratch, name).read_text("utf-8") for name in ("page.txt", "page.tsv"))
    chars, ink = {True: 0, False: 0}, pixels < pixels.mean() - _INK_CONTRAST
    all_ink = int(ink.sum())
    for row in table.split("\n")[1:-1]:
        *_, left, top, across, down, confidence, word = row.split("\t")
        chars[float(confidence) >= _SURE_WORD] += sum(map(str.isalnum, word))
        if word.strip():
            ink[int(top) : int(top) + int(down), int(left) : int(left) + int(across)] = False
    text = "\n".join(" ".join(line.split()) for line in text.splitlines())
    return Reading(text, chars[True], chars[False], int(ink.sum()) / (all_ink or 1))


if __name__ == "__main__":
    try:
        conda.installed(folders.cache(), _NAME, "Tesseract", ["tesseract 5.*"])
    except UptierError as error:
        sys.exit(str(error))
