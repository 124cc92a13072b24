"""Training from labelled samples, the bundle's guards, and tracking agreement."""

import json
import os
import shutil
import subprocess
import sys
from datetime import timedelta

import boto3
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

from tests.embedder import write_embedder
from tests.routers import MONDAY, labelled, write_labelled
from uptier.errors import RefusedError
from uptier.places import fetched, published
from uptier.routing import manifests
from uptier.routing.bundle import Router
from uptier.routing.features import COUNT_GROUPS
from uptier.routing.pipeline.replay import calls_of
from uptier.routing.pipeline.samples import write_records
from uptier.routing.pipeline.tracking import track
from uptier.routing.pipeline.training import train


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("router")
    train(write_labelled(folder / "labelled.jsonl"), folder / "bundle", preset="counts", budget_points=4)
    return folder / "bundle"


@pytest.fixture
def s3(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    yield boto3.Session().resource("s3").create_bucket(Bucket="work")
    server.stop()


def test_the_report_and_the_features_show_what_was_learnt(bundle):
    report = json.loads((bundle / "report.json").read_text())
    features = np.load(bundle / "features.npz", allow_pickle=False)

    assert report["agreement"]["draft"]["roc_auc"] == 1
    assert report["on_test"]["lost_points"] == 0 and 20 < report["on_test"]["elevated_pct"] < 50
    assert sum(report["importance_pct"]["draft"].values()) == pytest.approx(100)
    assert (bundle / "cost-quality.png").read_bytes().startswith(b"\x89PNG")
    assert features["before_rows"].shape == (1200, len(features["before_columns"]))
    sessions = [each.partition(".")[0] for each in features["before_ids"]]
    assert len(set(zip(sessions, features["before_parts"], strict=True))) == 600


def test_a_bundle_holds_the_threshold_that_keeps_its_budget_with_no_answer_checked(bundle):
    router = Router.load(bundle)
    [call, *_] = calls_of(labelled(1), router)

    assert call.unchecked.threshold == router.manifest.unchecked.threshold < call.before.threshold


def test_training_runs_unattended_from_s3_to_s3(s3, tmp_path):
    s3.upload_file(write_labelled(tmp_path / "labelled.jsonl", 200), "in/part-0.jsonl")
    command = ["router", "train", "s3://work/in/", "--out", "s3://work/out", "--preset", "counts", "--json"]

    done = subprocess.run(
        [sys.executable, "-m", "uptier_workers", *command],
        cwd=tmp_path,
        env=os.environ | {"UPTIER_HOME": str(tmp_path / "home")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )

    with fetched("s3://work/out") as folder:
        assert manifests.id_of(Router.load(folder).manifest) == json.loads(done.stdout)["bundle"]
        assert (folder / "features.npz").exists()
    assert [each.name for each in tmp_path.iterdir()] == ["labelled.jsonl"]
    with pytest.raises(RefusedError, match="does not exist"), fetched("s3://work/ou"):
        pass
    with pytest.raises(RefusedError, match="Cannot use s3://missing"), published("s3://missing/out"):
        pass


def test_too_few_labels_to_prove_a_saving_send_everything_up_and_say_so(tmp_path):
    report = train(write_labelled(tmp_path / "few.jsonl", 60), tmp_path / "bundle", preset="counts")

    assert report.on_test.elevated_pct == 100
    assert "needs about 1,472 labelled sessions, and there are 60" in report.remarks[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda samples: samples[:10], "sessions or more"),
        (lambda samples: [each for each in samples if not each.label.failed], "that the cheap tier fails"),
        (
            lambda samples: [each.model_copy(update={"label": None}) for each in samples],
            "no labelled samples",
        ),
        (lambda samples: [samples[0].model_copy(update={"serialisation": 0})], "Export the samples again"),
    ],
    ids=range(4),
)
def test_samples_that_cannot_train_are_refused_and_the_last_bundle_is_kept(bundle, tmp_path, change, message):
    out = shutil.copytree(bundle, tmp_path / "out")
    write_records(tmp_path / "bad.jsonl", change(list(labelled(60))))

    with pytest.raises(RefusedError, match=message):
        train(tmp_path / "bad.jsonl", out, preset="counts")

    assert len(list(out.iterdir())) == len(list(bundle.iterdir()))
    assert Router.load(out).manifest == manifests.read_manifest(bundle)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda fields: fields.update(format=99), "has format 99"),
        (lambda fields: fields.update(serialisation=0), "trained on serialisation 0"),
        (lambda fields: fields["before"]["features"].reverse(), "in the order of its trees"),
        (lambda fields: fields["before"]["features"].append("moon_phase"), "'moon_phase'"),
        (lambda fields: fields["files"].update({"before.ubj": "0" * 64}), "not the one that it was trained"),
        (lambda fields: fields["files"].update({"../labelled.jsonl": "0"}), "is missing"),
        (lambda fields: fields.pop("before"), "is damaged"),
        (lambda fields: fields.clear(), "not a bundle"),
    ],
    ids=range(8),
)
def test_a_bundle_that_does_not_match_is_refused(bundle, tmp_path, damage, message):
    folder = shutil.copytree(bundle, tmp_path / "bundle")
    fields = json.loads((folder / "manifest.json").read_text())
    damage(fields)
    (folder / "manifest.json").write_text(json.dumps(fields))

    with pytest.raises(RefusedError, match=message):
        Router.load(folder)


def test_a_bundle_with_an_embedder_serves_without_torch_and_refuses_another_prefix(tmp_path):
    embedder = write_embedder(tmp_path / "embedder", ["price", "straw", "sorry", "query", "passage"])
    samples = write_labelled(tmp_path / "labelled.jsonl", 60)
    for preset in ("default", "reference"):
        train(samples, tmp_path / preset, preset=preset, embedder=embedder)

    columns = np.load(tmp_path / "reference" / "features.npz")["before_columns"].tolist()
    assert columns == ["query"] * 5 + ["context"] * 5 + list(COUNT_GROUPS["recipe counts"])
    load = "import sys, pathlib, uptier.routing.bundle as b; b.Router.load(pathlib.Path('default'))"
    subprocess.run(
        [sys.executable, "-c", f"{load}; sys.exit('torch' in sys.modules)"], cwd=tmp_path, check=True
    )

    manifest = tmp_path / "reference" / "manifest.json"
    assert Router.load(manifest.parent).manifest.draft is None
    manifest.write_text(manifest.read_text().replace('"query: "', '""'))
    with pytest.raises(RefusedError, match="embedder or prefixes"):
        Router.load(manifest.parent)


def test_tracking_shows_drift_and_leaves_out_what_was_trained_on(bundle):
    later = MONDAY + timedelta(days=9)
    samples = [*labelled(600), *labelled(200, seed=1, at=later, long_is_hard=False)]

    report = track(samples, "mine", bundle, "week")

    sessions = json.loads((bundle / "report.json").read_text())["sessions"]
    assert report.left_out == 2 * (600 - sessions["test"])
    assert [str(each.start) for each in report.periods] == ["2026-11-02", "2026-11-09"]
    first, second = (each.agreement["draft"].accuracy_pct for each in report.periods)
    assert first == 100 and 70 < second < 90
