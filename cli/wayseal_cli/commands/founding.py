"""`wayseal genesis` and `wayseal recovery`: the charters that are signed offline, passed from hand to hand."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.commands.governance import (
    Add,
    Limit,
    RemoveNode,
    RemoveOrganisation,
    entry_line,
    parse_limits,
    read_entries,
)
from wayseal_cli.invocation import PassphraseOption, command, group, new_passphrase, profile
from wayseal_cli.output import Result
from wayseal_cli.parameters import Genesis, GenesisToJoin, NodeDir, Output

if TYPE_CHECKING:
    from wayseal.founding import Signing

genesis_app = group("Found a network: each organisation makes its own keys, and all sign the genesis file.")
recovery_app = group("Go on after a fork or the permanent loss of a quorum.")

File = Annotated[Path, typer.Argument(metavar="FILE", help="From `draft`, with the signatures so far.")]


class OrganisationRoleName(StrEnum):
    platform = "platform"
    enterprise = "enterprise"
    regulator = "regulator"
    insurer = "insurer"


def _signing(signing: "Signing", what: str) -> Result:
    state = f"Signed by {', '.join(signing.signed) or 'nobody'}: {len(signing.signed)} of the {signing.needed} needed."
    return Result(signing, [f"{what} {signing.digest}", *(f"  {each}" for each in signing.changes), state])


@command(genesis_app)
def organisation(
    dir: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder, for the admin's profile.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The organisation's.")],
    role: Annotated[OrganisationRoleName, typer.Option(help="What it is in the network.")],
    genesis: GenesisToJoin = None,
    passphrase: PassphraseOption = False,
) -> Result:
    """Make an organisation's admin key, and its public entry for the charter."""
    from wayseal.founding import new_organisation

    entry = new_organisation(dir, name, role.value, genesis, new_passphrase(passphrase))
    return Result({"profile": dir, "entry": entry}, [f"Made {dir}.", entry_line(entry)])


@command(genesis_app, "draft")
def draft_genesis(
    entries: Annotated[list[Path], typer.Argument(metavar="ENTRY...", help="Every organisation's and node's.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The network's.")],
    output: Output,
    limit: Limit = None,
) -> Result:
    """Write an unsigned genesis file. Anyone can."""
    from wayseal.founding import draft_genesis

    return _signing(draft_genesis(output, name, read_entries(entries), parse_limits(limit)), "Network")


@command(genesis_app, "sign")
def sign_genesis(file: File) -> Result:
    """Add your organisation's signature to the file, as its admin."""
    from wayseal.founding import sign_genesis

    return _signing(sign_genesis(file, profile()), "Network")


@command(genesis_app, "show")
def show_genesis(file: File) -> Result:
    """Show a genesis file: the network's id, its members, and who has signed."""
    from wayseal.founding import show_genesis

    return _signing(show_genesis(file), "Network")


@command(recovery_app)
def holdings(node_dir: NodeDir, output: Output) -> Result:
    """Write down a stopped node's last checkpoints and the node sets that it knows."""
    from wayseal.files import write_public
    from wayseal_node.recover import holdings
    from wayseal_protocol.note import split_note
    from wayseal_protocol.wire import encode_json

    held = holdings(node_dir)
    write_public(output, encode_json(held))
    sizes = {chain: split_note(note)[0].size for chain, note in held.checkpoints.items()}
    return Result(
        {"sizes": sizes}, [f"The {chain} chain is receipted to leaf {size:,}" for chain, size in sizes.items()]
    )


@command(recovery_app, "draft")
def draft_recovery(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Holdings, and any later .tlog-proof.")],
    genesis: Genesis,
    output: Output,
    add: Add = None,
    remove_node: RemoveNode = None,
    remove_organisation: RemoveOrganisation = None,
    limit: Limit = None,
) -> Result:
    """Write an unsigned recovery record that goes on from the latest checkpoints in the sources."""
    from wayseal.founding import draft_recovery

    changes = (read_entries(add), remove_node or (), remove_organisation or (), parse_limits(limit))
    return _signing(draft_recovery(output, genesis, sources, *changes), "Recovery")


@command(recovery_app, "show")
def show_recovery(file: File, genesis: Genesis) -> Result:
    """Show what a recovery record changes, and who has signed."""
    from wayseal.founding import RecoveryFile

    return _signing(RecoveryFile.read(file).signing(genesis), "Recovery")


@command(recovery_app, "sign")
def sign_recovery(file: File) -> Result:
    """Add your organisation's signature to the record, as its admin."""
    from wayseal.founding import sign_recovery

    return _signing(sign_recovery(file, profile()), "Recovery")


@command(recovery_app)
def apply(
    file: File,
    node_dir: NodeDir,
    keep: Annotated[Path, typer.Option(metavar="DIR", help="Where the node's old store is moved to.")],
) -> Result:
    """Put a stopped node into the new epoch. Then start it."""
    from wayseal.founding import RecoveryFile
    from wayseal_node.home import Home
    from wayseal_node.recover import recover

    genesis = Home(node_dir).genesis()
    held = recover(node_dir, RecoveryFile.read(file).verified(genesis), keep)
    lines = [
        f"The {chain} chain is in the new epoch."
        if holds
        else f"The {chain} chain will be fetched from the other nodes."
        for chain, holds in held.items()
    ]
    return Result({"held": held, "kept": keep}, lines)
