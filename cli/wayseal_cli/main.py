"""The entry point, and the one place where errors become a message and an exit status."""

import os
import sys
from typing import Annotated, NoReturn

import typer

from wayseal_cli.commands import (
    access,
    accident,
    attack,
    audit,
    bench,
    bundle,
    bvib,
    cabin,
    chaos,
    cluster,
    console,
    contract,
    demo,
    evidence,
    fleet,
    founding,
    governance,
    members,
    monitor,
    node,
    orders,
    proofs,
    record,
    retention,
    sim,
    speaker,
    spool,
    telemetry,
    verify,
    video,
)
from wayseal_cli.invocation import JsonOption, ProfileOption, group, options, take_options
from wayseal_cli.output import say, to_json
from wayseal_protocol.errors import WaysealError, first_cause

app = group("Wayseal: a permissioned ledger for evidence from autonomous vehicles. Start with `wayseal demo`.")
for unnamed in (demo, console, evidence, record, monitor, proofs, verify, audit, bench, sim):
    app.add_typer(unnamed.app)
for name, named in {
    "cluster": cluster.app,
    "order": orders.app,
    "access": access.app,
    "trust": proofs.trust_app,
    "profile": members.profile_app,
    "member": members.app,
    "contract": contract.app,
    "accident": accident.app,
    "bundle": bundle.app,
    "spool": spool.app,
    "fleet": fleet.app,
    "telemetry": telemetry.app,
    "video": video.app,
    "cabin": cabin.app,
    "speaker": speaker.app,
    "bvib": bvib.app,
    "genesis": founding.genesis_app,
    "recovery": founding.recovery_app,
    "governance": governance.app,
    "retention": retention.app,
    "node": node.app,
    "chaos": chaos.app,
    "attack": attack.app,
}.items():
    app.add_typer(named, name=name)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"wayseal {version('wayseal')}")
        raise typer.Exit


@app.callback()
def _root(
    json: JsonOption = False,
    profile_dir: ProfileOption = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    take_options(json, profile_dir)


def _fail(code: str, message: str, status: int = 1) -> NoReturn:
    if "--json" in sys.argv and not options.has_printed:
        print(to_json({"error": {"code": code, "message": message}}))
    say(f"error: {message}", error=True)
    sys.exit(status)


def _report(error: BaseException) -> NoReturn:
    error = first_cause(error)
    match error:
        case WaysealError():
            _fail(error.code, error.message)
        case BrokenPipeError():
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(1)
        case OSError():
            _fail("file-error", f"{error.filename}: {error.strerror}" if error.filename else str(error))
        case KeyboardInterrupt() | typer.Abort():
            _fail("interrupted", "interrupted", 130)
        case typer.TyperException() if "\n" in error.format_message():
            print(error.format_message(), file=sys.stderr)
            sys.exit(2)
        case typer.TyperException():
            _fail("usage", f"{error.format_message().rstrip('.')}. See --help.", 2)
    raise error


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = app(prog_name="wayseal", standalone_mode=False)
    except (Exception, KeyboardInterrupt) as error:
        _report(error)
    sys.exit(status)
