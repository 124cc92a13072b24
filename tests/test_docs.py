"""The docs are checked like code: references match it, and examples run."""

import re
import subprocess
import sys

import pytest

from tests import reference
from tests.deployment import ROOT
from tests.harness import call, in_turn
from uptier import Client

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language, *pages):
    return [code for page in pages for code in re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())]


def test_the_references_match_the_code():
    for page, text in reference.pages():
        assert page.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!https:)(\S+?)\)", page.read_text())
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            assert anchor in [
                title.lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", linked.read_text())
            ]


def test_every_config_is_valid(tmp_path):
    (tmp_path / "my_tools.py").write_text(blocks("python", ROOT / "docs" / "tools.md")[0])
    for example in blocks("toml", *PAGES):
        (tmp_path / "uptier.toml").write_text(example)
        Client(tmp_path / "uptier.toml").check_config()


def test_the_python_examples_run(own_world):
    world = own_world
    (world.deployment.folder / "my_tools.py").write_text(blocks("python", ROOT / "docs" / "tools.md")[0])
    (world.folder / "my_tools.py").write_text(blocks("python", ROOT / "docs" / "tools.md")[0])
    (world.folder / "contract.txt").write_text("A contract.")
    world.deployment.settings["tools"] = ["my_tools"]
    world.deployment.start()
    world.configure(tools=["my_tools"])
    world.sim.script = in_turn(call("quote", symbol="ACME"), "It is up.")

    for example in blocks("python", ROOT / "README.md", ROOT / "docs" / "client.md"):
        done = subprocess.run(
            [sys.executable, "-c", example], cwd=world.folder, capture_output=True, text=True
        )
        assert (done.stderr, "It is up." in done.stdout) == ("", True)
    assert world.sim.requests[-1].results[0].text == "41.5"
