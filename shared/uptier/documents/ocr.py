"""Read a picture of a page, in English and Korean, and make up for Tesseract's habitual mistakes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from uptier.documents.layout import line_ends
from uptier.documents.tesseract import Word, words

Pixels = NDArray[np.uint8]

_BOTH = "kor+eng"
_SURE_WORD = 60
_SURE_KOREAN = 85
_SURE_SHARE = 0.85
_UPRIGHT_SHARE = 0.7
_NEARLY_ALL = 0.9
_GUTTER = 0.016
_LEGIBLE_SHARE = 0.5
_STRAY_INK_SHARE = 0.01
_BLANK_INK_SHARE = 0.0002
_INK_CONTRAST = 40
_SAME_LINE_PIXELS = 12
_RULE_PIXELS = 151
_FILL_PIXELS = 17
_HANGUL = re.compile("[가-힣]")
_LATIN = re.compile("[A-Za-z]")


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

    @property
    def is_legible(self) -> bool:
        return self.share_sure >= _LEGIBLE_SHARE


def is_blank(pixels: Pixels) -> bool:
    """A scanner leaves a shadow along the edges of a blank sheet, so they do not count."""
    down, across = (side // 30 + 1 for side in pixels.shape)
    inner = pixels[down:-down:2, across:-across:2].astype(np.int16)
    return not inner.size or bool((abs(inner - np.median(inner)) > _INK_CONTRAST).mean() < _BLANK_INK_SHARE)


def recognise(tesseract: Path, pixels: Pixels) -> Reading:
    """Tesseract's search for columns drops and reorders words without a sign, so it comes second."""
    pixels, found = _upright(tesseract, _without_rules(pixels))
    picture, as_one_block = _pgm(pixels), True
    is_doubtful = _has_columns(found, pixels.shape[1]) or not _reading(found).is_sure
    if is_doubtful or _stray_ink_share(pixels, found) > _STRAY_INK_SHARE:
        laid_out = words(tesseract, picture, _BOTH, as_one_block=False)
        if is_doubtful and _reading(laid_out).sure_chars >= _NEARLY_ALL * _reading(found).sure_chars:
            found, laid_out, as_one_block = laid_out, found, False
        found = _with_dropped(found, laid_out)
    korean = sum(bool(_HANGUL.search(word.text)) for word in found)
    if korean > len(found) / 5 and any(_LATIN.search(word.text) for word in found):
        found = _with_korean(found, words(tesseract, picture, "kor", as_one_block=as_one_block))
    return _reading(_in_paragraphs(found) if as_one_block else found)


def _without_rules(pixels: Pixels) -> Pixels:
    """The lines of a table would be read as letters, and spoil the words that touch them."""
    from scipy.ndimage import grey_dilation, grey_opening

    paper = int(np.median(pixels[::8, ::8]))
    ink = (pixels < paper - 2 * _INK_CONTRAST).view(np.uint8)
    long = grey_opening(ink, (1, _RULE_PIXELS)) | grey_opening(ink, (_RULE_PIXELS, 1))
    filled = grey_dilation(grey_opening(ink, _FILL_PIXELS), _RULE_PIXELS // 2)  # which may bear white letters
    return np.where(grey_dilation(long > filled, 5), np.uint8(paper), pixels)


def _upright(tesseract: Path, pixels: Pixels) -> tuple[Pixels, list[Word]]:
    """A page that reads badly is tried on its head and on each side."""
    tries = []
    for quarter_turns in (0, 2, 1, 3):
        turned = np.rot90(pixels, quarter_turns)
        reading = _reading(found := words(tesseract, _pgm(turned), _BOTH, as_one_block=True))
        if reading.share_sure >= _UPRIGHT_SHARE:
            return turned, found
        tries.append((reading.sure_chars * reading.share_sure, turned, found))
    return max(tries, key=lambda each: each[0])[1:]


def _has_columns(found: list[Word], page_width: int) -> bool:
    """Many lines are two long stretches with a gutter between them. The cells of a table are short."""
    lines, parted = _lines(found), 0
    for line in lines:
        gutters = [pair for pair in pairwise(line) if pair[1].left - pair[0].right > page_width * _GUTTER]
        lefts = [line[0].left, *(after.left for _, after in gutters)]
        rights = [*(before.right for before, _ in gutters), line[-1].right]
        parted += sum(right - left > page_width / 5 for left, right in zip(lefts, rights, strict=True)) > 1
    return parted > len(lines) / 4


def _in_paragraphs(found: list[Word]) -> list[Word]:
    lines = _lines(found)
    ends = line_ends([below[0].height - above[0].height for above, below in pairwise(lines)])
    for line, end in zip(lines[1:], ends, strict=True):
        line[0] = replace(line[0], before=end)
    return list(chain(*lines))


def _stray_ink_share(pixels: Pixels, found: list[Word]) -> float:
    ink = pixels < pixels.mean() - 2 * _INK_CONTRAST
    all_ink = int(ink.sum())
    for word in found:
        ink[word.top : word.bottom, word.left : word.right] = False
    return int(ink.sum()) / (all_ink or 1)


def _with_dropped(found: list[Word], others: list[Word]) -> list[Word]:
    """Add the lines that only another reading has. As one block, a page loses its large title."""
    lines = _lines(found)
    for line in _lines(others):
        top, bottom = min(word.top for word in line), max(word.bottom for word in line)
        is_new = not any(top <= each[0].height <= bottom for each in lines)
        if is_new and (reading := _reading(line)).is_sure and reading.sure_chars > 3:
            lines.insert(
                next((at for at, each in enumerate(lines) if each[0].height > top), len(lines)), line
            )
    return list(chain(*lines))


def _with_korean(found: list[Word], korean: list[Word]) -> list[Word]:
    """With both languages, some Korean words come out as capitals: 목적으로 as SACS."""
    mended = []
    for word in found:
        rival = _inside(korean, word.height, word.left, word.right) if _LATIN.search(word.text) else []
        is_better = bool(_HANGUL.search(_reading(rival).text)) and (
            fmean(each.confidence for each in rival) >= min(word.confidence, _SURE_KOREAN)
        )
        mended += _in_place_of(word, rival) if is_better else [word]
    return mended


def _in_place_of(first: Word, rival: list[Word]) -> list[Word]:
    rest = (replace(word, before=" " * bool(word.before)) for word in rival[1:])
    return [replace(rival[0], before=first.before), *rest]


def _inside(found: list[Word], height: float, left: int, right: int) -> list[Word]:
    return [
        word
        for word in found
        if abs(word.height - height) <= _SAME_LINE_PIXELS and left <= (word.left + word.right) / 2 <= right
    ]


def _lines(found: list[Word]) -> list[list[Word]]:
    lines = list[list[Word]]()
    for word in found:
        if not lines or "\n" in word.before:
            lines.append([])
        lines[-1].append(word)
    return lines


def _reading(found: Iterable[Word]) -> Reading:
    text, chars = [], {True: 0, False: 0}
    for word in found:
        text += [word.before, word.text]
        chars[word.confidence >= _SURE_WORD] += sum(map(str.isalnum, word.text))
    return Reading("".join(text).strip(), chars[True], chars[False])


def _pgm(pixels: Pixels) -> bytes:
    return b"P5 %d %d 255\n" % pixels.shape[::-1] + pixels.tobytes()
