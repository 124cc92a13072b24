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


@dataclass(frozen=True, slots=True)
class Reading:
    text: str = ""
    sure_chars: int = 0
    unsure_chars: int = 0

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

    readings = []
    for quarter_turns in (0, 2, 1, 3):
        readings.append(_run(tesseract, np.rot90(pixels, quarter_turns), dpi))
        if readings[-1].is_sure:
            break
    return max(readings, key=lambda reading: reading.sure_chars * reading.share_sure)


def _run(tesseract: Path, pixels: "NDArray[np.uint8]", dpi: int) -> Reading:
    height, width = pixels.shape
    # Without the last setting, Korean comes out with a space after every syllable.
    settings = ("tessedit_create_txt=1", "tessedit_create_tsv=1", "preserve_interword_spaces=1")
    with TemporaryDirectory(prefix="uptier-") as scratch:
        Path(scratch, "page.pgm").write_bytes(b"P5 %d %d 255\n" % (width, height) + pixels.tobytes())
        try:
            subprocess.run(
                [tesseract, "page.pgm", "page", "-l", "kor+eng", "--dpi", str(dpi)]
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
    chars = {True: 0, False: 0}
    for row in table.split("\n")[1:-1]:
        *_, confidence, word = row.split("\t")
        chars[float(confidence) >= _SURE_WORD] += sum(map(str.isalnum, word))
    return Reading("\n".join(" ".join(line.split()) for line in text.splitlines()), chars[True], chars[False])


if __name__ == "__main__":
    try:
        conda.installed(folders.cache(), _NAME, "Tesseract", ["tesseract 5.*"])
    except UptierError as error:
        sys.exit(str(error))
