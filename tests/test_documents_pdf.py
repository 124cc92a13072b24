"""PDFs: their text layers, and OCR for what those leave out."""

import numpy as np
import pytest

from tests.documents import lines, picture, scan_of, write_pdf
from uptier.documents import ocr, tesseract
from uptier.documents.processes import read_all
from uptier.documents.readers import read_document
from uptier.documents.sources import find_sources
from uptier.documents.tesseract import Word
from uptier.errors import UnreadableError

CLAUSE = "The Supplier shall not assign this Agreement."


@pytest.fixture
def scan(tmp_path):
    return scan_of(write_pdf(tmp_path / "original.pdf", lines(CLAUSE, size=14)))


@pytest.fixture
def no_ocr(monkeypatch):
    monkeypatch.setattr(tesseract, "program", lambda: None)


def test_pages_paragraphs_and_broken_words(tmp_path, no_ocr):
    first = lines("On termination the non-", "compete ends, and termi-", "nation is final.", "That is all.")
    path = write_pdf(tmp_path / "a.pdf", first + lines("Next clause.", top=600), "", lines("Last page."))

    document = read_document(path)

    assert document.text == (
        "On termination the non-compete ends, and termination is final.\nThat is all.\n\n"
        "Next clause.\n\nLast page.\n"
    )
    assert document.page_starts == (0, *[document.text.index("Last")] * 2)
    assert document.gaps == document.scanned_pages == ()


@pytest.mark.parametrize("turn", ["", "0 1 -1 0 792 0 cm\n"])
def test_a_table_drawn_column_by_column_reads_in_rows(tmp_path, turn):
    names, fees = ("Item", "Audit", "Tax", "Legal", "Other"), ("Fee", "900", "40", "310", "7")
    content = turn + lines(*names, top=500) + lines(*fees, top=500, left=300)

    text = read_document(write_pdf(tmp_path / "a.pdf", content, page="/Rotate 90" if turn else "")).text

    assert text == "Item Fee\nAudit 900\nTax 40\nLegal 310\nOther 7\n"


def test_a_cell_of_several_lines_stays_whole(tmp_path):
    rows = (
        lines("Late", "payment", top=top) + lines("Two", "percent", top=top, left=300)
        for top in (700, 670, 640)
    )

    assert (
        read_document(write_pdf(tmp_path / "a.pdf", "".join(rows))).text.count("Late\npayment\nTwo\npercent")
        == 3
    )


def test_columns_of_prose_and_numbered_lines_are_not_interleaved(tmp_path):
    left, right = ([f"the {side} column goes on and on" for _ in range(6)] for side in ("left", "right"))
    content = lines(*"123456", left=30) + lines(*left) + lines(*right, left=330)

    assert "\n".join(left + right) in read_document(write_pdf(tmp_path / "a.pdf", content)).text


def test_a_download_that_was_cut_short_is_a_gap(tmp_path):
    data = write_pdf(tmp_path / "a.pdf", lines("First."), lines("Second.")).read_bytes()
    # A file that is made for the web names its root at the start.
    (tmp_path / "a.pdf").write_bytes(
        data[:9] + b"trailer <</Root 1 0 R>>\n" + data[9 : data.index(b"8 0 obj")]
    )

    document = read_document(tmp_path / "a.pdf")

    assert (document.text, document.gaps) == ("First.\n", ("the end of the file (it is cut short)",))


def test_the_mark_of_a_footnote_is_no_digit_of_an_amount(tmp_path):
    content = "BT /F 11 Tf 72 700 Td (Pay $500) Tj /F 7 Tf 4 Ts (12) Tj /F 11 Tf 0 Ts ( by 2025.) Tj ET"

    assert read_document(write_pdf(tmp_path / "a.pdf", content)).text == "Pay $500¹² by 2025.\n"


def test_filled_fields_and_comments_are_read(tmp_path):
    field = "<</Subtype /Widget /FT /Tx /T (Text1) /V (USD 500) /Rect [120 696 220 712]>>"
    note = "<</Subtype /Text /T (Counsel) /Contents (Too low) /Rect [0 0 9 9]>>"
    settings = {"page": f"/Annots [{field} {note}]", "catalog": "/AcroForm <</Fields []>>"}

    text = read_document(write_pdf(tmp_path / "a.pdf", lines("Fee:"), **settings)).text

    assert text == "Fee:\n\n[Form field Text1, beside “Fee:”: USD 500]\n\n[Comment by Counsel: Too low]\n"


def test_words_with_a_line_drawn_through_them_are_named_and_are_a_gap(tmp_path):
    mark = "/Annots [<</Subtype /StrikeOut /T (Counsel) /Rect [70 697 300 711]>>]"

    document = read_document(write_pdf(tmp_path / "a.pdf", lines("No refunds.", "Pay now."), page=mark))

    assert document.text.endswith("[Comment by Counsel on “No refunds.”: Struck out.]\n")
    assert document.gaps == ("the strike-outs on p. 1 (their words still stand in the text)",)


def test_a_scan_with_a_stamp_for_its_text_layer_is_still_a_scan(tmp_path, scan):
    path = write_pdf(
        tmp_path / "a.pdf", lines("Typed."), picture() + lines("ABC-000123", top=30), pixels=scan
    )

    document = read_document(path)

    assert document.text == f"Typed.\n\n{CLAUSE}\n\nABC-000123\n"
    assert (document.scanned_pages, document.gaps) == ((2,), ())


def test_a_page_that_was_scanned_upside_down_is_read(tmp_path, scan):
    path = write_pdf(tmp_path / "a.pdf", picture(), pixels=np.rot90(scan, 2))

    assert read_document(path).text == f"{CLAUSE}\n"


def test_a_font_that_names_the_wrong_letters_is_read_by_ocr(tmp_path):
    shuffled = tmp_path / "a.pdf"
    write_pdf(
        shuffled,
        lines(CLAUSE, size=14),
        "1 beginbfrange <20> <7E> <E020> endbfrange",
        font="/ToUnicode 8 0 R",
    )

    document = read_document(shuffled)

    assert (document.text, document.scanned_pages) == (f"{CLAUSE}\n", (1,))


def test_a_scanners_own_clean_text_is_used(tmp_path, scan, no_ocr):
    hidden = "3 Tr " + lines(*[f"{CLAUSE} {CLAUSE}"] * 30)

    document = read_document(write_pdf(tmp_path / "a.pdf", picture() + hidden, pixels=scan))

    assert (document.text.count(CLAUSE), document.scanned_pages, document.gaps) == (60, (1,), ())


def test_without_ocr_scans_are_gaps_but_a_logo_or_a_blank_sheet_is_not(tmp_path, scan, no_ocr):
    pages = lines("Typed.") + picture(400, 700, 120, 60), picture(), picture()
    paper = np.random.default_rng(0).integers(235, 255, (400, 300), np.uint8)

    assert read_document(write_pdf(tmp_path / "a.pdf", *pages, pixels=scan)).gaps == (
        "pages 2 to 3 (a scan, and OCR could not be installed)",
    )
    assert read_document(write_pdf(tmp_path / "a.pdf", *pages[:2], pixels=paper)).gaps == ()
    with pytest.raises(UnreadableError, match=r"None of it could be read: page 1 .*OCR"):
        read_document(write_pdf(tmp_path / "a.pdf", picture(), pixels=scan))


def test_a_scan_is_read_again_once_ocr_can_be_installed(tmp_path, scan, monkeypatch):
    sources = find_sources([write_pdf(tmp_path / "a.pdf", lines("Typed."), picture(), pixels=scan)])
    (tmp_path / "taken").touch()
    monkeypatch.setenv("UPTIER_CACHE", str(tmp_path / "taken"))
    monkeypatch.setenv("PATH", "")

    [first] = read_all(sources)
    [second] = read_all(sources, known=lambda digest: True)

    assert first.document.gaps == ("page 2 (a scan, and OCR could not be installed)",)
    assert first.digest != second.digest


def seen(monkeypatch, by_languages):
    """Have Tesseract report these words, each with its confidence, on one line."""

    def words(program, picture, languages, as_one_block):
        found = enumerate(by_languages[languages])
        return [Word(text, " ", sure, 20, 100 * at, 0, 100 * at + 90, 40) for at, (text, sure) in found]

    monkeypatch.setattr(tesseract, "program", lambda: "tesseract")
    monkeypatch.setattr(ocr, "words", words)


def test_a_page_read_with_little_confidence_is_a_gap(tmp_path, scan, monkeypatch):
    seen(monkeypatch, {"kor+eng": [("Supplier", 90), ("sbaII", 20)]})

    document = read_document(write_pdf(tmp_path / "a.pdf", picture(), pixels=scan))

    assert document.text == "Supplier sbaII\n"
    assert document.gaps == ("page 1 (a scan that OCR could not read with confidence)",)


def test_korean_taken_for_capitals_is_mended_and_english_is_kept(scan, monkeypatch):
    both = [("AZZ", 70), ("대금은", 95), ("USD", 94)]
    seen(monkeypatch, {"kor+eng": both, "kor": [("제3조", 92), ("대금은", 95), ("니50", 40)]})

    assert ocr.recognise("tesseract", scan).text == "제3조 대금은 USD"
