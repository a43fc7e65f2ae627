"""Every command and option that the manual names, in an example or in prose, is one that the CLI has."""

import re
import shlex

import pytest
import typer

from tests.manual.pages import PAGES
from wayseal_cli.main import app

CLI = typer.main.get_command(app)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)")
_INVOCATION = re.compile(r"(?<![\w/.-])wayseal +([^|;&#>\n]*)")


def options_of(command):
    return {"--help"} | {name for each in command.params for name in (*each.opts, *each.secondary_opts)}


def every_option(command=CLI):
    return options_of(command).union(*map(every_option, getattr(command, "commands", {}).values()))


def invocations(script):
    """The words after each `wayseal`."""
    script = script.replace("\\\n", " ")
    lines = "\n".join([*_SUBSTITUTION.findall(script), _SUBSTITUTION.sub("VALUE", script)])
    return [shlex.split(words) for words in _INVOCATION.findall(lines)]


def unknown_in(words):
    command, words = CLI, iter(words)
    for word in words:
        if re.match(r"--?[a-z]", word):
            if word.partition("=")[0] not in options_of(command):
                return word
            if word == "--as":
                next(words, None)
        elif hasattr(command, "commands"):
            if word not in command.commands:
                return word
            command = command.commands[word]
    return None


def mistakes(scripts, spans):
    """Prose may leave out `wayseal`, as in `cluster up`, or name an option alone."""
    spans = [f"wayseal {span}" if " " in span and span.split()[0] in CLI.commands else span for span in spans]
    wrong = [unknown_in(words) for script in (*scripts, *spans) for words in invocations(script)]
    alone = {option for span in spans if span.startswith("--") for option in re.findall(r"--[a-z][\w-]*", span)}
    return [word for word in wrong if word] + sorted(alone - every_option())


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_the_cli_has_what_the_page_names(page):
    assert mistakes([block.text for block in page.blocks if block.language == "sh"], page.spans) == []


def test_the_manual_names_every_top_level_command():
    manual = "\n".join(page.text for page in PAGES)
    assert [name for name in CLI.commands if not re.search(rf"wayseal {name}\b", manual)] == []


@pytest.mark.parametrize(
    ("scripts", "spans", "wrong"),
    [
        (["wayseal cluster upp --dir net"], [], ["upp"]),
        (["ID=$(wayseal --as a order request --term x)"], [], ["--term"]),
        (["cat a | wayseal record - \\\n  --ordre $(cat b) --tz=UTC  # --fine"], [], ["--ordre"]),
        ([], ["cluster status --kill", "--no-such 3", "--json"], ["--kill", "--no-such"]),
    ],
)
def test_a_slip_is_caught(scripts, spans, wrong):
    assert mistakes(scripts, spans) == wrong
