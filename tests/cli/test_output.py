"""What commands print."""

import json

import pytest

from wayseal_cli import streaming
from wayseal_cli.invocation import options


@pytest.mark.parametrize("names", [[], ["plain"] * 3000, ["a"] * 1500 + ["\x1b[2J", "\x9b2J", "\u202e", "é"], ["\x7f"]])
def test_a_long_list_is_one_document_that_cannot_steer_a_terminal(names, capsys, monkeypatch):
    monkeypatch.setattr(options, "has_printed", False)
    streaming.print_long({"verified": True}, "records", ({"name": name} for name in names))
    text = capsys.readouterr().out
    assert json.loads(text) == {"verified": True, "records": [{"name": name} for name in names]}
    assert text.isascii() and text.rstrip().isprintable()
