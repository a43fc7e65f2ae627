"""`wayseal governance`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, connect, group
from wayseal_cli.output import Result

if TYPE_CHECKING:
    from wayseal.governance import Proposal
    from wayseal_protocol.amendment import Entry

app = group("Change the organisations, nodes, keys and limits by majority.")

Add = Annotated[
    list[Path] | None,
    typer.Option("--add", metavar="ENTRY", help="A node's or an organisation's entry. Replaces one of the same name."),
]
RemoveNode = Annotated[list[str] | None, typer.Option("--remove-node", metavar="NAME", help="Repeatable.")]
RemoveOrganisation = Annotated[
    list[str] | None, typer.Option("--remove-organisation", metavar="NAME", help="Repeatable.")
]
Limit = Annotated[list[str] | None, typer.Option("--limit", metavar="NAME=NUMBER", help="Such as cosigners=4.")]


def read_entries(paths: list[Path] | None) -> "list[Entry]":
    from wayseal.files import read_small
    from wayseal_protocol.amendment import read_entry

    return [read_entry(read_small(path, "an entry"), f"entry {path}") for path in paths or ()]


def entry_line(path: Path) -> str:
    from wayseal_protocol.amendment import fingerprint

    return f"Its public entry is {path}, with {fingerprint(read_entries([path])[0])}"


def parse_limits(limits: list[str] | None) -> dict[str, int]:
    try:
        return {name.strip(): int(value) for name, value in (each.split("=") for each in limits or ())}
    except ValueError:
        raise typer.BadParameter("write a limit as NAME=NUMBER, such as cosigners=4.") from None


def _data(proposal: "Proposal") -> dict[str, object]:
    return {"proposal": proposal.id} | {
        name: getattr(proposal, name) for name in ("changes", "approvals", "needed", "passed")
    }


def _lines(proposal: "Proposal") -> list[str]:
    state = (
        "has passed and is in force"
        if proposal.passed
        else f"has {len(proposal.approvals)} of {proposal.needed} approvals"
    )
    return [
        f"Proposal {proposal.id} {state} ({', '.join(proposal.approvals)})",
        *(f"  {each}" for each in proposal.changes),
    ]


@command(app)
async def propose(
    add: Add = None, remove_node: RemoveNode = None, remove_organisation: RemoveOrganisation = None, limit: Limit = None
) -> Result:
    """Propose the next charter, as an admin. Prints the proposal's id. This counts as your approval."""
    async with connect() as client:
        proposal = await client.governance.propose(
            read_entries(add),
            remove_nodes=remove_node or (),
            remove_organisations=remove_organisation or (),
            limits=parse_limits(limit),
        )
    return Result(_data(proposal), [proposal.id], remarks=_lines(proposal))


@command(app)
async def approve(
    proposal: Annotated[str, typer.Argument(metavar="PROPOSAL", help="From `propose` or `list`.")],
) -> Result:
    """Sign a proposal, as an admin. Read it first, with `list`."""
    async with connect() as client:
        signed = await client.governance.approve(proposal)
    return Result(_data(signed), _lines(signed))


@command(app, "list")
async def list_proposals() -> Result:
    """Show the open proposals, and what each would change."""
    async with connect() as client:
        proposals = await client.governance.proposals()
    lines = [line for each in proposals for line in _lines(each)]
    return Result({"proposals": [*map(_data, proposals)]}, lines or ["No proposal is open."])


@command(app)
async def show() -> Result:
    """Show the charter in force."""
    from wayseal_protocol.amendment import contents

    async with connect() as client:
        charter = await client.governance.charter()
    return Result(
        charter, [f"Charter {charter.number} of {charter.name}", *(f"  {each}" for each in contents(charter))]
    )
