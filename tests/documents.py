"""Make small files of each kind that the readers take."""

import struct
import zlib
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pypdfium2 as pdfium

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
RELATIONSHIPS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def write_zip(path: Path, members) -> Path:
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def run(text, looks=""):
    return f'<w:r><w:rPr>{looks}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, settings=""):
    return f"<w:p><w:pPr>{settings}</w:pPr>{content if content.startswith('<') else run(content)}</w:p>"


def write_docx(path: Path, body, **parts) -> Path:
    """Each further part, such as `footnotes`, is the XML inside its root. Its name is also its id."""

    def links(targets):
        each = (
            f'<Relationship Id="{k}" Type="{RELATIONSHIPS}/{k}" Target="{v}"/>' for k, v in targets.items()
        )
        space = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{space}">{"".join(each)}</Relationships>'

    spaces = f'{WORD} xmlns:r="{RELATIONSHIPS}"'
    members = {
        "_rels/.rels": links({"officeDocument": "word/document.xml"}),
        "word/_rels/document.xml.rels": links({name: f"{name}.xml" for name in parts}),
        "word/document.xml": f"<w:document {spaces}><w:body>{body}</w:body></w:document>",
    }
    members |= {f"word/{name}.xml": f"<w:{name} {spaces}>{xml}</w:{name}>" for name, xml in parts.items()}
    return write_zip(path, members)


def lines(*texts, top=700, left=72, step=14, size=11):
    """What a PDF page draws to show these lines."""
    return "".join(
        f"BT /F {size} Tf {left} {top - at * step} Td ({text}) Tj ET\n" for at, text in enumerate(texts)
    )


def picture(left=0, bottom=0, width=612, height=792):
    return f"q {width} 0 0 {height} {left} {bottom} cm /Picture Do Q\n"


def write_pdf(path: Path, *pages, pixels=None, font="", page="", catalog="", trailer="") -> Path:
    """`pixels` is the grey picture that `picture` draws. The rest go into the dictionary of that name."""

    def stream(data, settings=""):
        data = zlib.compress(data, 1)
        return (
            f"<<{settings} /Filter /FlateDecode /Length {len(data)}>> stream\n".encode()
            + data
            + b"\nendstream"
        )

    height, width = (1, 1) if pixels is None else pixels.shape
    kids = " ".join(f"{5 + 2 * at} 0 R" for at in range(len(pages)))
    objects = [
        f"<</Type /Catalog /Pages 2 0 R {catalog}>>".encode(),
        f"<</Type /Pages /Kids [{kids}] /Count {len(pages)}>>".encode(),
        f"<</Type /Font /Subtype /Type1 /BaseFont /Helvetica {font}>>".encode(),
        stream(
            b"\0" if pixels is None else pixels.tobytes(),
            f"/Subtype /Image /Width {width} /Height {height} /ColorSpace /DeviceGray /BitsPerComponent 8",
        ),
    ]
    for content in pages:
        resources = "/Resources <</Font <</F 3 0 R>> /XObject <</Picture 4 0 R>>>>"
        settings = f"/MediaBox [0 0 612 792] {resources} /Contents {len(objects) + 2} 0 R {page}"
        objects += [f"<</Type /Page /Parent 2 0 R {settings}>>".encode(), stream(content.encode("latin-1"))]
    data, table = bytearray(b"%PDF-1.7\n"), f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(data):010} 00000 n \n"
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    end = f"trailer <</Root 1 0 R /Size {len(objects) + 1} {trailer}>>\nstartxref\n{len(data)}\n%%EOF\n"
    path.write_bytes(data + (table + end).encode())
    return path


def scan_of(path: Path):
    """The pixels of a PDF's first page."""
    bitmap = pdfium.PdfDocument(BytesIO(path.read_bytes()))[0].render(2, grayscale=True)
    return bitmap.to_numpy().reshape(bitmap.height, bitmap.width).copy()


def write_compound(path: Path, streams) -> Path:
    """An OLE file. Streams are padded with zeros to 4,096 bytes, below which they need another layout."""
    end, free = 0xFFFFFFFE, 0xFFFFFFFF
    entries = [{"name": "Root Entry", "kind": 5}]
    folders, table, data = {"": entries[0]}, [0xFFFFFFFD, 2, end], b""

    def add(parent, **entry):
        entries.append(entry | {"sibling": parent.get("child", free)})
        parent["child"] = len(entries) - 1
        return entries[-1]

    for name, content in streams.items():
        folder, _, leaf = name.rpartition("/")
        if folder not in folders:
            folders[folder] = add(entries[0], name=folder, kind=1)
        content = content.ljust(max(4096, -(-len(content) // 512) * 512), b"\0")
        add(folders[folder], name=leaf, kind=2, start=len(table), size=len(content))
        table += [*range(len(table) + 1, len(table) + len(content) // 512), end]
        data += content
    directory = b"".join(
        struct.pack(
            "<64sHBBIII36xIQ",
            *(each["name"].encode("utf-16-le"), 2 * len(each["name"]) + 2, each["kind"], 1),
            *(free, each.get("sibling", free), each.get("child", free)),
            *(each.get("start", end), each.get("size", 0)),
        )
        for each in entries
    )
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9I", 62, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, end, 0, end, 0, 0
    )
    sectors = header.ljust(512, b"\xff") + struct.pack(f"<{len(table)}I", *table).ljust(512, b"\xff")
    path.write_bytes(sectors + directory.ljust(1024, b"\0") + data)
    return path


def record(tag, level, data=b""):
    return struct.pack("<I", tag | level << 10 | len(data) << 20) + data


def hwp_paragraph(text, level=0, shape=0):
    return record(66, level, struct.pack("<8xH", shape)) + record(
        67, level + 1, f"{text}\r".encode("utf-16-le")
    )


def write_hwp(path: Path, body, settings=b"", flags=1) -> Path:
    header = b"HWP Document File".ljust(32, b"\0") + struct.pack("<II", 0x05000300, flags)
    packed = {"DocInfo": settings, "BodyText/Section0": body}
    return write_compound(
        path, {"FileHeader": header} | {k: zlib.compress(v, wbits=-15) for k, v in packed.items()}
    )


def write_hwpx(path: Path, *sections, header="", manifest="") -> Path:
    space = 'xmlns="http://www.hancom.co.kr/hwpml/2011/paragraph"'
    members = {f"Contents/section{at}.xml": f"<sec {space}>{xml}</sec>" for at, xml in enumerate(sections)}
    members["Contents/header.xml"] = f"<head {space}>{header}</head>"
    members["META-INF/manifest.xml"] = f"<manifest>{manifest}</manifest>"
    return write_zip(path, members)
