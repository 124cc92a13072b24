"""Word, Hangul and Excel files read as their programs show them."""

import struct
from datetime import date, datetime, timedelta

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from tests.documents import hwp_paragraph, paragraph, record, run, write_docx, write_hwp, write_hwpx
from uptier.documents.numbering import Level, Outline, numeral
from uptier.documents.readers import read_document


def blocks(path):
    return read_document(path).text.strip().split("\n\n")


def level(depth, style, pattern, more=""):
    settings = f'<w:start w:val="1"/><w:numFmt w:val="{style}"/><w:lvlText w:val="{pattern}"/>{more}'
    return f'<w:lvl w:ilvl="{depth}">{settings}</w:lvl>'


def listed(text, depth=0, number=1, more=""):
    return paragraph(text, f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{number}"/></w:numPr>{more}')


def numbering(*levels):
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    lists = (
        f'<w:num w:numId="{number}"><w:abstractNumId w:val="0"/>{more}</w:num>'
        for number, more in ((1, ""), (2, ""), (3, restart))
    )
    return f'<w:abstractNum w:abstractNumId="0">{"".join(levels)}</w:abstractNum>{"".join(lists)}'


def test_clauses_have_the_numbers_that_word_shows(tmp_path):
    scheme = numbering(
        level(0, "upperRoman", "Article %1"),
        level(1, "decimal", "%1.%2", "<w:isLgl/>"),
        level(2, "lowerLetter", "(%3)"),
    )
    body = [
        listed("A"),
        listed("B", 1),
        listed("C", 2),
        listed("D", 2),
        listed("E", number=2),
        listed("F", 1),
    ]
    body += [listed("G", 2), listed("H", number=0), listed("I", number=3), listed("J", number=3)]

    assert blocks(write_docx(tmp_path / "a.docx", "".join(body), numbering=scheme)) == [
        *("Article I A", "1.1 B", "(a) C", "(b) D", "Article II E", "2.1 F", "(a) G", "H"),
        *("Article I I", "Article II J"),
    ]


def test_korean_clauses_are_numbered_through_their_styles(tmp_path):
    scheme = numbering(
        level(0, "decimal", "제%1조"), level(1, "decimalEnclosedCircle", "%2"), level(2, "ganada", "%3.")
    )
    styles = '<w:style w:styleId="jo"><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
    styles += '<w:style w:styleId="own"><w:basedOn w:val="jo"/></w:style>'
    body = paragraph("목적", '<w:pStyle w:val="jo"/>') + paragraph("대금", '<w:pStyle w:val="own"/>')
    body += listed("갑", 1) + listed("을", 2)

    path = write_docx(tmp_path / "a.docx", body, numbering=scheme, styles=styles)

    assert blocks(path) == ["제1조 목적", "제2조 대금", "① 갑", "가. 을"]


def test_tracked_changes_read_as_accepted(tmp_path):
    gone = "<w:rPr><w:del/></w:rPr>"
    deleted = "<w:del><w:r><w:delText>not </w:delText></w:r></w:del>"
    body = listed(f"{run('It may ')}{deleted}<w:ins>{run('freely ')}</w:ins>{run('assign.')}")
    body += listed(deleted, more=gone) + listed(f"<w:moveFrom>{run('Moved.')}</w:moveFrom>", more=gone)
    body += listed("Two ", more=gone) + listed("joined.") + listed(f"<w:moveTo>{run('Moved.')}</w:moveTo>")
    body += f"<w:tbl><w:tr><w:trPr><w:del/></w:trPr><w:tc>{paragraph('Row')}</w:tc></w:tr></w:tbl>"

    path = write_docx(tmp_path / "a.docx", body, numbering=numbering(level(0, "decimal", "%1.")))

    assert blocks(path) == ["1. It may freely assign.", "2. Two joined.", "3. Moved."]


def test_what_is_not_the_body_says_so(tmp_path):
    content = f'<w:commentRangeStart w:id="0"/>{run("The fee is $500")}<w:commentRangeEnd w:id="0"/>'
    content += '<w:r><w:footnoteReference w:id="7"/></w:r><w:r><w:commentReference w:id="0"/></w:r>'
    path = write_docx(
        tmp_path / "a.docx",
        paragraph(content) + '<w:sectPr><w:headerReference r:id="header"/></w:sectPr>',
        header=paragraph("Draft"),
        footnotes=f'<w:footnote w:id="7">{paragraph("Before tax.")}</w:footnote>',
        comments='<w:comment w:id="0" w:author="Counsel">'
        f"{paragraph('Ask $900.')}{paragraph('Soon.')}</w:comment>",
    )

    assert blocks(path) == [
        "[Header: Draft]",
        "The fee is $500[Footnote 1]",
        "[Footnote 1: Before tax.]",
        "[Comment by Counsel on “The fee is $500”: Ask $900. Soon.]",
    ]


def mark(step, inside=""):
    return f'<w:r><w:fldChar w:fldCharType="{step}">{inside}</w:fldChar></w:r>'


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        (run("$100") + run("2", '<w:vertAlign w:val="superscript"/>'), "$100²"),
        (run("$100") + run("2", '<w:position w:val="8"/>'), "$100²"),
        (run("shall ") + run("n", "<w:strike/>") + run("ot", "<w:strike/>"), "shall [Struck out: not]"),
        (run("Seen") + run(" unseen", "<w:vanish/>") + run(".", '<w:vanish w:val="0"/>'), "Seen."),
        (mark("begin") + run("REF x") + mark("separate") + run("4.2") + mark("end"), "4.2"),
        (mark("begin", "<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>") + mark("end"), "☒"),
        (f"<w:sdt><w:sdtContent>{run('non')}<w:r><w:noBreakHyphen/></w:r></w:sdtContent></w:sdt>", "non-"),
        ('<w:r><w:sym w:font="Symbol" w:char="F0A3"/></w:r>' + run("5"), "≤5"),
    ],
)
def test_a_run_means_what_it_looks_like(tmp_path, content, shown):
    assert blocks(write_docx(tmp_path / "a.docx", paragraph(content))) == [shown]


def test_a_merged_cell_keeps_figures_under_their_headings(tmp_path):
    def row(*cells):
        return "<w:tr>" + "".join(f"<w:tc>{cell}</w:tc>" for cell in cells) + "</w:tr>"

    wide = '<w:tcPr><w:gridSpan w:val="2"/></w:tcPr>' + paragraph("Total")
    body = f"<w:tbl>{row(*map(paragraph, ('Item', 'Count', 'Fee')))}{row(wide, paragraph('40'))}</w:tbl>"

    assert blocks(write_docx(tmp_path / "a.docx", body)) == ["Item | Count | Fee\nTotal |  | 40"]


@pytest.mark.parametrize(
    ("inches", "gaps"), [(1, ()), (6, ("a picture after “Annex A” (it may hold text)",))]
)
def test_a_large_picture_is_a_gap_and_a_logo_is_not(tmp_path, inches, gaps):
    side = inches * 914_400
    drawing = f'<w:r><w:drawing><inline><extent cx="{side}" cy="{side}"/><blip/></inline></w:drawing></w:r>'

    assert (
        read_document(write_docx(tmp_path / "a.docx", paragraph("Annex A") + paragraph(drawing))).gaps == gaps
    )


def test_numerals():
    cases = [
        (1994, "upperRoman"),
        (28, "lowerLetter"),
        (21, "koreanCounting"),
        (12, "ordinal"),
        (0, "ganada"),
    ]
    assert [numeral(*case) for case in cases] == ["MCMXCIV", "bb", "이십일", "12th", "0"]


@given(st.lists(st.integers(0, 3), max_size=30))
def test_clause_numbers_only_ever_rise(depths):
    levels = {at: Level(".".join(f"%{each + 1}" for each in range(at + 1))) for at in range(4)}
    outline = Outline()

    numbers = [tuple(map(int, outline.next(levels, depth).split("."))) for depth in depths]

    assert numbers == sorted(set(numbers))


def hangul(content, shape=0):
    return f'<p paraPrIDRef="{shape}"><run>{content}</run></p>'


def test_hwpx_has_its_numbers_notes_and_accepted_changes(tmp_path):
    header = '<numbering id="1"><paraHead level="1" start="3" numFormat="DIGIT">제^1조</paraHead></numbering>'
    header += '<paraPr id="1"><heading type="NUMBER" idRef="1" level="0"/></paraPr>'
    note = f"<ctrl><footNote><subList>{hangul('<t>부가세 별도</t>')}</subList></footNote></ctrl>"
    cell = '<tc><subList>{}</subList><cellAddr colAddr="{}"/></tc>'.format
    rows = f"<tr>{cell(hangul('<t>갑</t>'), 0)}{cell(hangul('<t>을</t>'), 1)}</tr>"
    rows += f"<tr>{cell(hangul('<t>1<tab/>2</t>'), 1)}</tr>"
    body = hangul(f"<t>대금은<nbSpace/><deleteBegin/>3<deleteEnd/><insertBegin/>5<insertEnd/>억</t>{note}", 1)
    body += hangul("<t><deleteBegin/>없어진</t>", 1) + hangul("<t>조항<deleteEnd/>해지</t>", 1)

    path = write_hwpx(tmp_path / "a.hwpx", body, hangul(f"<tbl>{rows}</tbl>"), header=header)

    assert blocks(path) == [
        "제3조 대금은 5억[Footnote 1]",
        "제4조 해지",
        "갑 | 을\n| 1 2",
        "[Footnote 1: 부가세 별도]",
    ]


def test_hwpx_sections_come_in_their_order(tmp_path):
    path = write_hwpx(tmp_path / "a.hwpx", *(hangul(f"<t>{at}</t>") for at in range(12)))

    assert blocks(path) == [str(at) for at in range(12)]


def test_hwp_has_its_numbers_spaces_notes_and_tables(tmp_path):
    head = struct.pack("<12xH", 4) + "제^1조".encode("utf-16-le")
    settings = record(23, 0, head * 7 + struct.pack("<H7I", 0, *[1] * 7))
    settings += record(25, 0, bytes(32)) + record(25, 0, struct.pack("<I26xH", 2 << 23, 1))
    note, table, tab = (chr(code) + "\0" * 6 + chr(code) for code in (17, 11, 9))
    body = hwp_paragraph(f"30\x1e일{tab}2\x183{note} 안에", shape=1)
    body += record(71, 1, b"  nf") + record(72, 2) + hwp_paragraph("영업일", 2)
    body += hwp_paragraph(table) + record(71, 1, b" lbt") + record(77, 2)
    for column, row, text in ((0, 0, "갑"), (1, 0, "을"), (1, 1, "𠀀")):
        body += record(72, 2, struct.pack("<8xHH", column, row)) + hwp_paragraph(text, 2)

    assert blocks(write_hwp(tmp_path / "a.hwp", body, settings)) == [
        "제1조 30 일\t2-3[Footnote 1] 안에",
        "갑 | 을\n| 𠀀",
        "[Footnote 1: 영업일]",
    ]


def test_cells_read_as_excel_shows_them(tmp_path):
    cases = [
        (0.05, "0%", "5%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-1200, "#,##0;(#,##0)", "(1,200)"),
        (-7, "0;[Red]0", "-7"),
        (5_000_000, '#,##0"원"', "5,000,000원"),
        (1_234_567_890_123, "General", "1234567890123"),
        (0.1 + 0.2, "General", "0.3"),
        (date(2025, 3, 4), 14, "2025-03-04"),
        (date(2025, 3, 4), 31, "2025-03-04"),
        (date(2025, 3, 4), "dd/mm/yy", "04/03/25 (2025-03-04)"),
        (datetime(2025, 3, 4, 15), 'yyyy"년" m"월" d"일"', "2025년 3월 4일"),
        (timedelta(hours=30), "[h]:mm", "30:00"),
        (True, "General", "TRUE"),
    ]
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for row, (value, code, _) in enumerate(cases):
            sheet.write(row, 2, value, book.add_format({"num_format": code}))

    assert read_document(tmp_path / "a.xlsx").text.splitlines() == [shown for _, _, shown in cases]


def test_sheets_are_pages_with_their_comments_and_text_boxes(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        fees, _, old = map(book.add_worksheet, ("수수료", "Empty", "Old"))
        fees.write_row(0, 0, ["Fee", 5])
        fees.write_comment("B1", "Too low", {"author": "Audit"})
        fees.insert_textbox("D4", "Net of tax")
        old.write("A1", "Last year")
        old.hide()

    document = read_document(tmp_path / "a.xlsx")

    assert document.page_names == ("수수료", "Empty", "Old")
    assert document.text[document.page_starts[2] :] == "[Hidden sheet]\nLast year\n"
    assert document.text.startswith("Fee | 5\n\n[Text box: Net of tax]\n\n[Comment by Audit on B1: Too low]")


def test_a_formula_that_was_never_computed_is_a_gap(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([2, "=A1*2"])
    book.save(tmp_path / "a.xlsx")

    assert "never computed" in read_document(tmp_path / "a.xlsx").gaps[0]
