"""How the command line draws a run."""

from io import BytesIO, TextIOWrapper

import pytest
from rich.console import Console

from uptier_workers.cli.tree import Tree


@pytest.mark.parametrize(
    ("encoding", "last", "drawn"),
    [
        ("utf-8", "가나다라마", "run\n├── one\n│   └── [b]x\n└── two\n    └── 가나 …\n"),
        ("utf-8", "sixsix", "run\n├── one\n│   └── [b]x\n└── two\n    └── sixsix\n"),
        ("ascii", "y", "run\n+-- one\n|   `-- [b]x\n`-- two\n    `-- y\n"),
    ],
)
def test_each_node_has_one_line_that_is_cut_at_the_edge(encoding, last, drawn):
    tree = Tree([("run", "bold")])
    tree.add([("one", "")]).add([("[b]", "red"), ("x", "")])
    tree.add([("two", "")]).add([(last, "dim")])

    Console(file=(out := TextIOWrapper(BytesIO(), encoding)), width=14).print(tree)

    assert out.buffer.getvalue().decode() == drawn
