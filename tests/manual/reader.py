"""Someone who follows a page from top to bottom, in an empty folder, with one shell and one Python prompt."""

import ast
import asyncio
import doctest
import inspect
import io
import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, ExitStack, chdir, contextmanager, redirect_stdout, suppress
from pathlib import Path
from shlex import quote
from unittest.mock import patch

from tests.manual.pages import ROOT
from wayseal_lab.cluster import Cluster


def compile_python(block, name):
    """Padded so that a traceback gives the page's own lines. It may await, as under `python -m asyncio`."""
    return compile("\n" * block.line + block.text, name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


class Reader:
    def __init__(self, shell, loop, clients, notes):
        self._shell, self._loop, self._clients, self._notes = shell, loop, clients, notes
        self._names = {"__name__": "manual"}
        self._printed = ""

    def follow(self, blocks, name):
        for block in blocks:
            where = f"{name}:{block.line}"
            if block.mark == "given":
                order = self._loop.run(self._start_net())
                self._run_shell(f"ORDER={order}", where)
            elif block.mark == "file":
                Path(block.detail).write_text(block.text)
            elif block.mark == "output":
                flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
                matches = doctest.OutputChecker().check_output(block.text, self._printed, flags)
                assert matches, f"{where}: the example printed\n{self._printed}"
            elif block.mark is None and block.language == "sh":
                self._printed = self._run_shell(block.text, where)
            elif block.mark is None and block.language == "python":
                self._printed = self._run_python(block, name)

    async def _start_net(self):
        cluster = await Cluster.up("net")
        clients = {name: name for name in ("enterprise", "platform", "regulator", "insurer")} | {"vehicle": "vehicle-1"}
        for variable, profile in clients.items():
            self._names[variable] = await self._clients.enter_async_context(cluster.connect(profile))
        self._names["order"] = await cluster.open_order("vehicle-1")
        return self._names["order"]

    def _run_shell(self, text, where):
        """What the shell exports, Python sees afterwards."""
        files = script, printed, errors, exported = [self._notes / name for name in ("script", "out", "err", "env")]
        script.write_text(text)
        command = "source {} </dev/null >{} 2>{}; env -0 >{}; echo done".format(*(quote(str(each)) for each in files))
        print(command, file=self._shell.stdin, flush=True)
        assert self._shell.stdout.readline(), f"{where} failed:\n{text}\n{printed.read_text()}{errors.read_text()}"
        os.environ.update(pair.split("=", 1) for pair in exported.read_text().split("\0") if pair)
        return printed.read_text()

    def _run_python(self, block, name):
        with redirect_stdout(io.StringIO()) as printed:
            if inspect.iscoroutine(unfinished := eval(compile_python(block, name), self._names)):
                self._loop.run(unfinished)
        return printed.getvalue()


def _end(shell):
    """With whatever the page left running in the background."""
    with suppress(ProcessLookupError):
        os.killpg(shell.pid, signal.SIGKILL)


async def _stop_clusters(folder):
    for nodes in folder.glob("*/nodes"):
        await Cluster(nodes.parent).down(kill=True)


@contextmanager
def new_reader(tmp_path):
    folder, temporary = tmp_path / "reader", tmp_path / "tmp"
    folder.mkdir()
    temporary.mkdir()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"PATH": path, "TMPDIR": str(temporary), "CHECKOUT": str(ROOT)}
    with ExitStack() as after:
        after.enter_context(patch.dict(os.environ, environment))
        os.environ.pop("WAYSEAL_PROFILE", None)
        after.enter_context(chdir(folder))
        loop, clients = after.enter_context(asyncio.Runner()), AsyncExitStack()
        after.callback(lambda: loop.run(_stop_clusters(folder)))
        after.callback(lambda: loop.run(clients.aclose()))
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        after.enter_context(shell)
        after.callback(_end, shell)
        yield Reader(shell, loop, clients, tmp_path)
