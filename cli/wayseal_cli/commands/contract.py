"""`wayseal contract`"""

import json
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wayseal_cli.invocation import command, connect, group
from wayseal_cli.output import Result, table
from wayseal_cli.parameters import After, Count, Follow, RecordId
from wayseal_cli.streaming import print_each
from wayseal_protocol.errors import Refused
from wayseal_protocol.gas import DEFAULT_CALL_GAS, MAX_GAS, MIN_GAS

if TYPE_CHECKING:
    from wayseal import ContractEvent
    from wayseal_protocol.deployment import Deployment

app = group("Check, try, deploy and call members' own contracts.")

File = Annotated[Path, typer.Argument(metavar="FILE", help="The contract's source.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="The contract's name.")]
Hash = Annotated[str, typer.Argument(metavar="HASH", help="The hash of the source.")]
Function = Annotated[str, typer.Argument(metavar="FUNCTION", help="One of its entry points.")]
Arguments = Annotated[list[str] | None, typer.Argument(metavar="[JSON_ARG]...", help="Bytes are written in hex.")]


def _read(file: Path) -> str:
    from wayseal_protocol.deployment import MAX_SOURCE_BYTES, clean_source

    with file.open("rb") as source:
        return clean_source(source.read(3 * MAX_SOURCE_BYTES))


def _deployment_data(deployment: "Deployment") -> dict[str, object]:
    return {field: getattr(deployment, field) for field in deployment.__struct_fields__}


def _deployment(deployment: "Deployment") -> Result:
    lines = [
        f"{deployment.name} version {deployment.version} is {deployment.status}",
        f"hash: {deployment.hash}",
        f"approved by: {', '.join(deployment.approvals) or 'no organisation yet'}",
    ]
    return Result(_deployment_data(deployment), lines)


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _outcome(result: object, events: Iterable[tuple[str, object]], gas: int, **more: object) -> Result:
    from wayseal_contracts.json_values import to_json

    shown = [{"name": name, "data": to_json(data)} for name, data in events]
    lines = [f"result: {_shown(to_json(result))}", *(f"event: {e['name']} {_shown(e['data'])}" for e in shown)]
    lines += [f"{label}: {value}" for label, value in {"gas": gas, **more}.items()]
    return Result({"result": to_json(result), "gas": gas, "events": shown, **more}, lines)


@command(app)
def check(file: File) -> Result:
    """Check that a file is in the contract language, and show its interface."""
    from wayseal_contracts.vm.program import compile_program
    from wayseal_protocol.deployment import source_hash

    source = _read(file)
    program = compile_program(source)
    functions = [f"{'view' if entry.is_view else 'export'} {entry}" for entry in program.interface]
    lines = [f"hash: {source_hash(source)}", *functions, *(f"{name}: {kind}" for name, kind in program.storage.items())]
    return Result({"hash": source_hash(source), "functions": functions, "storage": program.storage}, lines)


@command(app)
def run(
    file: File,
    function: Function,
    arguments: Arguments = None,
    by: Annotated[
        str, typer.Option(metavar="NAME", help="platform, enterprise, regulator, insurer or vehicle-1.")
    ] = "platform",
    gas: Annotated[
        int, typer.Option(min=MIN_GAS, max=MAX_GAS, metavar="N", help="The call's limit.")
    ] = DEFAULT_CALL_GAS,
) -> Result:
    """Run one function on a scratch state, with no cluster."""
    from wayseal_contracts.json_values import read_arguments
    from wayseal_contracts.testing import Sandbox

    contract = Sandbox(gas).deploy(_read(file))
    return _outcome(*contract.call(function, *read_arguments(contract.interface(), function, arguments or []), by=by))


@command(app)
async def deploy(
    file: File,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Default: the file's name, less its ending.")
    ] = None,
) -> Result:
    """Propose a contract, or its next version. From an admin, this is also its organisation's approval."""
    source = _read(file)
    async with connect() as client:
        return _deployment(await client.contracts.deploy(name or file.stem, source))


@command(app)
async def approve(name: Name, hash: Hash) -> Result:
    """As an admin, approve a proposal. A majority of organisations deploys it."""
    async with connect() as client:
        return _deployment(await client.contracts.approve(name, hash))


@command(app)
async def withdraw(name: Name, hash: Hash) -> Result:
    """Take back your proposal, or your organisation's approval."""
    async with connect() as client:
        await client.contracts.withdraw(name, hash)
    return Result({"withdrawn": hash}, ["withdrawn"])


@command(app, "list")
async def list_contracts() -> Result:
    """List the contracts in force and the open proposals."""
    async with connect() as client:
        found = await client.contracts.all()
    rows = [
        (each.name, each.version, each.status, each.proposer, ",".join(each.approvals), each.hash) for each in found
    ]
    heading = ("NAME", "VERSION", "STATUS", "PROPOSER", "APPROVALS", "HASH")
    return Result({"contracts": [*map(_deployment_data, found)]}, table(rows, heading))


@command(app)
async def source(
    name: Name,
    hash: Annotated[str | None, typer.Argument(metavar="[HASH]", help="Default: the version in force.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Save it exactly.")] = None,
) -> Result:
    """Show the source of a contract, or of a proposal."""
    from wayseal.files import write_public

    async with connect() as client:
        text = await client.contracts.source(name, hash)
    if output:
        write_public(output, text.encode())
    return Result({"source": text}, [] if output else text.expandtabs(4).split("\n")[:-1])


@command(app)
async def call(
    name: Name,
    function: Function,
    arguments: Arguments = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what it would do, and record nothing.")] = False,
    receipt: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Export its receipt, for `wayseal verify`.")
    ] = None,
) -> Result:
    """Call a deployed contract, and show the result, events and gas from its receipt."""
    from wayseal_contracts.json_values import read_arguments

    if dry_run and receipt:
        raise typer.BadParameter("a dry run has no receipt.")
    async with connect() as client:
        values = read_arguments(await client.contracts.interface(name), function, arguments or [])
        done: Any = await (client.contracts.dry_run if dry_run else client.contracts.call)(name, function, *values)
    more = {} if dry_run else {"transaction": done.transaction, "height": done.height}
    result = _outcome(done.result, [(event.name, event.data) for event in done.events], done.gas, **more)
    try:
        if receipt:
            done.export(receipt)
    except (Refused, OSError) as error:
        return replace(result, failure=f"the call is recorded, but its receipt was not written: {error}")
    return result


def verified_call(proof: Path, genesis: Path) -> Result:
    """For `wayseal verify`."""
    from wayseal.contracts import verify_call
    from wayseal_contracts.json_values import to_json

    done = verify_call(proof, genesis)
    facts = dict(zip(("contract", "function", "arguments"), to_json(done.call), strict=True))
    facts |= {"transaction": done.transaction, "height": done.height, "verified": True}
    return _outcome(done.result, [(event.name, event.data) for event in done.events], done.gas, **facts)


@command(app)
async def disclosure(record: RecordId) -> Result:
    """Print what a contract needs to check a record against the chain: its name, size, time and SHA-256."""
    from wayseal.contracts import disclosure

    async with connect() as client:
        text = disclosure(await client.receipt(record)).hex()
    return Result({"disclosure": text}, [text])


@command(app)
async def view(name: Name, function: Function, arguments: Arguments = None) -> Result:
    """Run a deployed contract's view on one node."""
    from wayseal_contracts.json_values import read_arguments, to_json

    async with connect() as client:
        values = read_arguments(await client.contracts.interface(name), function, arguments or [])
        result = to_json(await client.contracts.view(name, function, *values))
    return Result({"result": result}, [_shown(result)])


def _event(event: "ContractEvent") -> tuple[object, str]:
    from wayseal_contracts.json_values import to_json

    line = f"{event.name} {_shown(to_json(event.data))}  [height {event.height}, cursor {event.cursor}]"
    return to_json(asdict(event)), line


@command(app)
async def events(
    name: Name,
    after: After = None,
    follow: Follow = False,
    count: Count = None,
) -> None:
    """Show a contract's events from its first."""
    import asyncio
    from contextlib import suppress

    with suppress(*[asyncio.CancelledError] * follow):
        async with connect() as client:
            found = client.contracts.events(name, after, follow=follow)
            await print_each("events", (_event(each) async for each in found), count)


for each in app.registered_commands:
    if each.callback and each.callback.__name__ in ("run", "call", "view"):
        # So that a negative number is an argument.
        each.context_settings = {"ignore_unknown_options": True}
