"""`uptier router export` writes two private files, and destroys nothing of value."""

import json
from pathlib import Path

import boto3
import pytest
from moto import mock_aws
from typer.testing import CliRunner

from tests.logs import Step, jsonl, openai
from uptier.routing.pipeline.samples import read_records, read_samples, samples_of, write_records
from uptier_schemas.samples import Label, Recording
from uptier_workers.cli import app

LOG = jsonl([{"id": "c", "messages": openai([Step("One?", "1"), Step("Two?", "2")])}, {"event": "stop"}])


@pytest.fixture(autouse=True)
def in_a_folder_with_a_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.jsonl").write_text(LOG)


def export(*arguments):
    return CliRunner().invoke(app, ["router", "export", *arguments])


def test_it_writes_the_samples_and_their_threads():
    assert json.loads(export("log.jsonl", "--json").stdout) == {
        "out": "samples.jsonl",
        "threads": "samples.threads.jsonl",
        "samples": 2,
        "runs": 2,
        "sessions": 1,
        "skipped": {"no `messages` and no `role`": 1},
        "repaired": {},
        "first_seen": {"no `messages` and no `role`": "log.jsonl, line 2"},
    }
    samples, threads = Path("samples.jsonl"), Path("samples.threads.jsonl")
    [recording] = read_records(threads, Recording)
    assert list(read_samples(samples)) == list(samples_of(recording))
    assert [each.stat().st_mode & 0o777 for each in (samples, threads)] == [0o600, 0o600]

    first, again = samples.read_bytes(), export(".")
    assert (again.stdout.splitlines()[0], samples.read_bytes()) == ("Samples: 2  Runs: 2  Sessions: 1", first)
    assert "Skipped 3: the output of an earlier export" in again.stderr


def test_it_replaces_neither_labels_nor_another_file():
    export("log.jsonl")
    path, label = Path("samples.jsonl"), Label(failed=True, source="supplied")
    first, second = read_samples(path)
    write_records(path, [first, second.model_copy(update={"label": label})])

    assert "samples.jsonl holds labels" in str(export("log.jsonl").exception)
    assert "holds something other than samples" in str(export("log.jsonl", "--out", "log.jsonl").exception)
    assert ([each.label for each in read_samples(path)], Path("log.jsonl").read_text()) == (
        [None, label],
        LOG,
    )


def test_nothing_to_export_is_an_error_that_writes_nothing():
    assert "no model calls to export" in str(export("log.jsonl", "--user", "nobody").exception)
    assert "missing.jsonl does not exist" in str(export("missing.jsonl").exception)
    assert [each.name for each in Path().iterdir()] == ["log.jsonl"]


@mock_aws
def test_it_goes_from_s3_to_s3():
    bucket = boto3.resource("s3", region_name="us-east-1").create_bucket(Bucket="firm")
    bucket.put_object(Key="in/day.jsonl", Body=LOG.encode())

    done = export("s3://firm/in", "--out", "s3://firm/out/s.jsonl")

    assert "s3://firm/in/day.jsonl, line 2" in done.stderr
    sizes = {each.key: each.get()["Body"].read().count(b"\n") for each in bucket.objects.filter(Prefix="out")}
    assert sizes == {"out/s.jsonl": 2, "out/s.threads.jsonl": 1}
