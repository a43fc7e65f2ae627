"""Every command's --help, compared."""

import pytest
import typer

from wayseal_cli.main import app


def commands(command, *path):
    yield " ".join(path), command
    for name, each in getattr(command, "commands", {}).items():
        yield from commands(each, *path, name)


COMMANDS = dict(commands(typer.main.get_command(app), "wayseal"))
PARAMETERS = [(name, each) for name, command in COMMANDS.items() for each in command.params if not each.hidden]


def test_every_command_and_parameter_says_what_it_is():
    assert [name for name, command in COMMANDS.items() if not command.get_short_help_str().endswith(".")] == []
    assert [name for name, command in COMMANDS.items() if command.get_short_help_str().endswith("...")] == []
    assert [(name, each.name) for name, each in PARAMETERS if not each.help] == []


def test_the_only_short_flag_is_o_for_output():
    flags = {frozenset(each.opts) for _, each in PARAMETERS if len(each.opts) > 1 or "--output" in each.opts}
    assert flags == {frozenset({"-o", "--output"})}


@pytest.mark.parametrize(
    ("flags", "value"),
    [
        (("--at", "--since", "--until"), "TIME"),
        (("--seed", "--nodes", "--count", "--jobs"), "N"),
        (("--seconds", "--wait"), "SECONDS"),
        (("--dir", "--spool"), "DIR"),
        (("--genesis",), "FILE"),
        (("--order",), "ORDER"),
    ],
)
def test_one_flag_takes_one_kind_of_value(flags, value):
    found = [(name, each.opts[0], each.metavar) for name, each in PARAMETERS if each.opts[0] in flags]
    assert found and [each for each in found if each[2] != value] == []
