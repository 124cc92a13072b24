"""Finding many documents, and reading them in processes that may crash or hang."""

import os
import subprocess
import sys
import unicodedata

import boto3
import psutil
import pytest
from moto import mock_aws

from tests.documents import paragraph, write_docx
from uptier.documents import processes, sources
from uptier.documents.processes import read_all
from uptier.documents.sources import find_sources
from uptier.errors import NotFoundError, RefusedError

FAULTY_HOST = """
import os, sys, time
from uptier.documents import host
def read(path, real=host.read_document):
    if path.stem == "crash": os.kill(os.getpid(), 9)
    ballast = b"x" * 200_000_000 if path.stem == "swell" else b""
    if path.stem in ("hang", "swell"):
        path.with_name(".begun").write_text(str(os.getpid()))
        time.sleep(100)
    return real(path)
host.read_document = read
host.main(*map(int, sys.argv[1:]))
"""


def write(folder, *names):
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_docx(path, paragraph(path.stem)) if path.suffix == ".docx" else path.write_text(path.stem)


def names(*places, **options):
    return [source.name for source in find_sources(places, **options)]


def readers():
    return {child for child in psutil.Process().children() if FAULTY_HOST in child.cmdline()}


def test_a_folder_gives_its_documents_in_natural_order(tmp_path):
    write(
        tmp_path, "b10.txt", "B2.txt", "a/1.xyz", unicodedata.normalize("NFD", "계약.txt"), "questions.yaml"
    )
    write(tmp_path, ".git/config", "~$draft.docx", "Thumbs.db", "__MACOSX/b.txt", ".DS_Store")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "same.txt").symlink_to(tmp_path / "B2.txt")
    os.mkfifo(tmp_path / "pipe")

    found = names(tmp_path, tmp_path / "b10.txt", exclude=[tmp_path / "questions.yaml"])

    assert found == ["a/1.xyz", "B2.txt", "b10.txt", "계약.txt"]


def test_files_of_one_name_are_told_apart(tmp_path):
    write(tmp_path, "2024/nda.txt", "2025/nda.txt", "old/2025/nda.txt")

    found = names(tmp_path / "2024", tmp_path / "2025", tmp_path / "old/2025/nda.txt")

    assert found == ["2024/nda.txt", "2025/nda.txt", "2025/nda (2).txt"]


def test_a_missing_place_no_files_or_too_many_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_DOCUMENTS", 2)
    for place, cause in ((tmp_path / "gone", "does not exist"), ("", "does not exist"), (tmp_path, "no doc")):
        with pytest.raises(NotFoundError, match=cause):
            names(place)
    write(tmp_path, "1", "2", "3")
    with pytest.raises(RefusedError, match="over 2 documents"):
        names(tmp_path)


def test_s3_objects_are_listed_and_then_fetched(monkeypatch):
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setattr(processes, "MAX_DOCUMENT_BYTES", 1_000_000)
    with mock_aws():
        bucket = boto3.Session().resource("s3").create_bucket(Bucket="work")
        for key in ("deals/10.txt", "deals/9 계약.txt", "deals/sub/", "deals/.keep", "deals-old/1.txt"):
            bucket.put_object(Key=key, Body=key.encode())
        bucket.put_object(Key="deals/big.txt", Body=bytes(1_000_001))

        found = find_sources(["s3://work/deals", "s3://work/deals/10.txt"])
        first, second, big = read_all(found)
        assert names("s3://work/deals", exclude=["S3://work/deals/big.txt"]) == ["9 계약.txt", "10.txt"]
        with pytest.raises(NotFoundError):
            names("s3://work/deal")

    assert [each.name for each in found] == ["9 계약.txt", "10.txt", "big.txt"]
    assert (first.document.text, second.document.text) == ("deals/9 계약.txt", "deals/10.txt")
    assert big.digest is None and "limit of 1 MB" in big.problem


def test_known_files_are_not_parsed_and_text_needs_no_process(tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    write(tmp_path, "a.txt", "b.txt", "c.txt", "copy/a.txt")
    found = find_sources([tmp_path])
    (tmp_path / "c.txt").unlink()

    a, b, gone, copy = read_all(found)
    known, new, *_ = read_all(found, {a.digest}.__contains__)

    assert a.digest == copy.digest != b.digest and len(a.digest) == 32
    assert (known.digest, known.document, known.problem, new) == (a.digest, None, None, b)
    assert gone.digest is None and "No such file" in gone.problem


def test_reading_stays_only_a_little_ahead(tmp_path):
    write(tmp_path, *map(str, range(100)))
    asked = []

    reading = read_all(find_sources([tmp_path]), asked.append)
    next(reading)
    reading.close()

    assert 0 < len(asked) < 40


def test_a_parser_that_crashes_or_swells_costs_one_row(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_HOST", ("-c", FAULTY_HOST))
    monkeypatch.setattr(processes, "MAX_MEMORY_BYTES", 150_000_000)
    write(tmp_path, "crash.docx", "fine.docx", "swell.docx", "well.docx")

    crash, fine, swell, well = read_all(find_sources([tmp_path]))

    assert "crashed" in crash.problem and "of memory" in swell.problem
    assert (fine.document.text, well.document.text) == ("fine\n", "well\n")
    assert not readers()


def test_a_parser_that_hangs_is_stopped_in_time_or_with_the_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "_HOST", ("-c", FAULTY_HOST))
    write(tmp_path, "a.txt", "hang.docx")

    reading = read_all(find_sources([tmp_path]))
    next(reading)
    reading.close()
    assert not readers()

    monkeypatch.setattr(processes, "MAX_SECONDS", 0.2)
    assert "took over 0.2 s" in list(read_all(find_sources([tmp_path])))[1].problem


def test_a_reader_dies_with_its_parent(tmp_path):
    write(tmp_path, "hang.docx")
    os.mkfifo(tmp_path / ".begun")
    script = (
        "import sys; from uptier.documents import processes as p, sources as s;"
        "p._HOST = ('-c', sys.argv[1]); list(p.read_all(s.find_sources(sys.argv[2:])))"
    )
    command = [sys.executable, "-c", script, FAULTY_HOST, tmp_path]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as parent:
        assert psutil.pid_exists(int((tmp_path / ".begun").read_text()))
        parent.kill()

        parent.communicate(timeout=30)  # the reader holds the other end of this pipe for as long as it lives
