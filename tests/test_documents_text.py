"""Text, web pages and e-mail, and the refusal of files that cannot be read."""

import json
import subprocess
import sys
import unicodedata
from contextlib import suppress
from email.message import EmailMessage
from html import escape
from io import BytesIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests import documents as make
from uptier.documents import html, kinds, pdf
from uptier.documents.attachments import read_attachment
from uptier.documents.readers import read_document
from uptier.errors import UnreadableError


def read(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_document(folder / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", 'def f():\n\treturn "<html>"  \n\n\n\n'),
        ("a.md", "To: the board\nFrom: legal\n\n<b>Fees</b> &amp; costs\n"),
        ("a.txt", "A PDF starts with %PDF-1.7\n"),
        ("a.html", "Fees\n  1 < 2\n"),
    ],
)
def test_text_is_kept_as_it_is(tmp_path, name, text):
    assert (
        read(tmp_path, name, unicodedata.normalize("NFD", f"{text}계약").replace("\n", "\r\n")).text
        == f"{text}계약"
    )


@pytest.mark.parametrize(
    ("markup", "shown"),
    [
        (
            "<style>p{}</style><script>x()</script><p>A\n <b>fee</b>&nbsp;&amp;<br>tax<p>B",
            "A fee &\ntax\n\nB",
        ),
        (
            '<ol start=3><li><p>A</p><li>B<ol type="a"><li>C<li value=4>D</ol></ol>',
            "3. A\n\n4. B\na. C\nd. D",
        ),
        ("<table><tr><td rowspan=2>A<td><td>1<tr><td><td>2</table>", "A | 1\n| 2"),
        ("<p>$5<sup>1</sup> <del>never </del><s>not</s> due", "$5¹ [Struck out: not] due"),
        ("<p><s>[a <s>b</s></s> c <s>]</s>", "[Struck out: \uff3ba b] c [Struck out: \uff3d]"),
        ('<p>A</p><div style="display: none">B</div>', "A\n\n[Hidden: B]"),
        ("<pre>a\n  b</pre>", "a\n  b"),
        pytest.param("<font>a" * 3000, "a" * 3000, id="unclosed tags"),
    ],
)
def test_a_page_reads_as_a_browser_shows_it(tmp_path, markup, shown):
    assert read(tmp_path, "a.HTM", f"<html>{markup}").text == f"{shown}\n"


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [("euc-kr", "cp949"), ("euc-kr", "utf-8"), ("utf-8", "utf-16"), ("", "utf-8-sig")],
)
def test_a_page_reads_the_same_in_any_encoding(tmp_path, declared, encoding):
    markup = f'<!DOCTYPE html><meta charset="{declared}"><p>똠 5억'

    assert read(tmp_path, "saved.txt", markup.encode(encoding)).text == "똠 5억\n"


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["p", "td", "li", "table", "tr", "b", "ol", "/table", "/p"]), st.integers(0)
        )
    )
)
def test_no_word_of_a_page_is_lost_however_its_tags_nest(pieces):
    markup = "".join(f"<{tag}> {escape(f'<{number}>')} " for tag, number in pieces)

    text = html.from_bytes(f"<html>{markup}".encode()).text

    assert sorted(word for word in text.split() if "<" in word) == sorted(f"<{each}>" for _, each in pieces)


def png(width, height):
    Image.new("L", (width, height)).save(data := BytesIO(), "PNG")
    return data.getvalue()


def test_an_email_has_its_attachments_and_tells_those_that_it_cannot_read(tmp_path):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "법무팀 <legal@example.com>", "계약서 검토 (draft)"
    mail.set_content("Use a better mail program.")
    mail.add_alternative("<p>See <b>both</b>.", subtype="html")
    contract = make.write_docx(tmp_path / "a.docx", make.paragraph("The fee is $5.")).read_bytes()
    mail.add_attachment(contract, "application", "octet-stream", filename="계약.docx")
    mail.add_attachment(png(120, 40), "image", "png", filename="logo.png")
    mail.add_attachment(png(1200, 1600), "image", "png", filename="signed.png")

    document = read(tmp_path, "mail", mail.as_bytes())

    assert document.text.split("\n\n") == [
        "From: 법무팀 <legal@example.com>\nSubject: 계약서 검토 (draft)",
        "See both.",
        "[Attachment: 계약.docx]\nThe fee is $5.",
        "[Attachment, not read: signed.png]\n",
    ]
    assert [gap.split(" (")[0] for gap in document.gaps] == ["the attachment signed.png"]


def test_an_old_korean_email_is_read(tmp_path):
    mail = "Subject: 똠 견적\r\nContent-Type: text/plain; charset=ks_c_5601-1987\r\n\r\n똠 5억 원\r\n"

    assert read(tmp_path, "a.eml", mail.encode("cp949")).text == "Subject: 똠 견적\n\n똠 5억 원\n"


def test_forwarding_stops_at_a_depth(tmp_path):
    mail = "".join(f"Subject: {depth}\nContent-Type: message/rfc822\n\n" for depth in range(1, 9))

    document = read(tmp_path, "a.eml", mail)

    assert "Subject: 5" in document.text and "Subject: 6" not in document.text
    assert document.gaps == ("a message that is attached more than 5 deep",)


LOCK = f"/Encrypt <</Filter /Standard /V 1 /R 2 /P -4 /O <{'11' * 32}> /U <{'22' * 32}>>> /ID [<00> <00>]"


def cut_short(path):
    path.write_bytes(path.read_bytes()[:200])


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: make.write_pdf(path, make.lines("A"), trailer=LOCK), "password"),
        (lambda path: make.write_compound(path, {"EncryptedPackage": b""}), "password"),
        (lambda path: make.write_hwp(path, b"", flags=3), "password"),
        (lambda path: make.write_hwpx(path, "", manifest="<encryption-data/>"), "password"),
        (lambda path: make.write_compound(path, {"WordDocument": b""}), "Save it as DOCX"),
        (lambda path: path.write_text(r"{\rtf1 A}"), "Save it as DOCX"),
        (lambda path: make.write_zip(path, {"ppt/presentation.xml": ""}), "kind that cannot be read"),
        (lambda path: cut_short(make.write_pdf(path, make.lines("A"))), "corrupt"),
        (lambda path: cut_short(make.write_docx(path, make.paragraph("A"))), "corrupt"),
        (lambda path: make.write_hwpx(path, "<p><run><t>A</t></run></p>", "<p>"), "corrupt"),
        (lambda path: path.write_bytes(bytes(range(256))), "corrupt"),
        (lambda path: make.write_docx(path, " " * 3_000_000), "limit of 2 MB unpacked"),
        (lambda path: make.write_pdf(path, "", "", ""), "limit of 2 pages"),
        (lambda path: make.write_docx(path, make.paragraph(" ")), "empty"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.mkdir(), "folder"),
        (lambda path: None, "No such file"),
    ],
)
def test_a_refusal_names_its_cause(tmp_path, monkeypatch, write, cause):
    monkeypatch.setattr(kinds, "MAX_UNPACKED_BYTES", 2_000_000)
    monkeypatch.setattr(pdf, "MAX_PAGES", 2)
    write(tmp_path / "a.docx")

    with pytest.raises(UnreadableError, match=cause):
        read_document(tmp_path / "a.docx")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    return [
        make.write_pdf(folder / "1", make.lines("Fee")),
        make.write_docx(folder / "2", make.paragraph("Fee")),
        make.write_hwp(folder / "3", make.hwp_paragraph("Fee")),
        make.write_hwpx(folder / "4", "<p><run><t>Fee</t></run></p>"),
    ]


@pytest.mark.parametrize("name", ["a.PDF", "a.docx", "a.txt", "a.html", "a"])
def test_the_name_of_a_file_does_not_change_its_reading(tmp_path, samples, name):
    assert [read(tmp_path, name, each.read_bytes()).text for each in samples] == ["Fee\n"] * 4


@settings(max_examples=60)
@given(st.integers(0, 3), st.integers(0, 20_000), st.binary(min_size=1, max_size=8))
def test_a_damaged_file_is_read_or_refused(tmp_path, samples, which, at, damage):
    data = bytearray(samples[which].read_bytes())
    at %= len(data)
    data[at : at + len(damage)] = damage

    with suppress(UnreadableError):
        assert read(tmp_path, "a", bytes(data)).text.strip()


def test_a_model_and_the_read_command_are_told_the_gaps(tmp_path):
    (path := tmp_path / "a.html").write_text('<p>Annex</p><img width="600" height="800">')
    gap = "a picture after “Annex” (it may hold text)"
    command = [sys.executable, "-c", "from uptier_workers.cli import main; main()", "read", path, "--json"]

    done = subprocess.run(command, capture_output=True, text=True, check=True)

    assert (json.loads(done.stdout)["text"], done.stderr) == ("Annex\n", f"Not read: {gap}\n")
    assert read_attachment(path)[1].endswith(f"may say anything: {gap}]\n\nAnnex\n")
