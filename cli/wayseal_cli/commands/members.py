"""`wayseal profile` and `wayseal member`"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import PassphraseOption, command, connect, group, new_passphrase, profile
from wayseal_cli.output import Result, table

if TYPE_CHECKING:
    from wayseal import Member

profile_app = group("Make and protect an identity's keys.")
app = group("Enrol, revoke and list members and vehicles.")

_CARD = "card.json"


class RoleName(StrEnum):
    platform = "platform"
    enterprise = "enterprise"
    regulator = "regulator"
    insurer = "insurer"
    vehicle = "vehicle"
    server = "server"


@command(profile_app)
def new(
    dir: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Unique in the network.")],
    genesis: Annotated[Path, typer.Option(metavar="FILE", help="The network's genesis file.")],
    passphrase: PassphraseOption = False,
) -> Result:
    """Make new keys, and the card that an admin needs to enrol them. The card holds nothing secret."""
    from wayseal import Profile
    from wayseal.inputs import check_name
    from wayseal.profile import load_genesis, write_card

    made = Profile.create(dir, check_name(name, "name"), load_genesis(genesis), passphrase=new_passphrase(passphrase))
    write_card(dir / _CARD, made.card())
    return Result({"profile": dir, "card": dir / _CARD}, [f"Made {dir}. Give {dir / _CARD} to your admin."])


@command(profile_app, "passphrase")
def change_passphrase(
    remove: Annotated[bool, typer.Option("--remove", help="Leave the key unlocked.")] = False,
) -> Result:
    """Lock a profile's key with a new passphrase: $WAYSEAL_NEW_PASSPHRASE, or typed."""
    profile().set_passphrase(new_passphrase(not remove, "WAYSEAL_NEW_PASSPHRASE"))
    return Result({"locked": not remove}, ["The key is unlocked." if remove else "The key is locked."])


def _data(member: "Member") -> dict[str, object]:
    identity = member.identity
    return {
        "name": identity.name,
        "role": identity.role,
        "organisation": identity.organisation,
        "revoked": identity.revoked,
        "vin": member.vin or None,
        "plate": member.plate or None,
    }


@command(app)
async def enrol(
    card: Annotated[Path, typer.Argument(metavar="CARD", help="From `wayseal profile new`.")],
    role: Annotated[RoleName, typer.Option(help="Your organisation's role, or for a platform vehicle or server.")],
    vin: Annotated[str, typer.Option("--vin", metavar="VIN", help="A vehicle's.")] = "",
    plate: Annotated[str, typer.Option("--plate", metavar="PLATE", help="A vehicle's.")] = "",
) -> Result:
    """Enrol an identity, as your organisation's admin or, for a vehicle, as its platform."""
    from wayseal.profile import read_card

    async with connect() as client:
        member = await client.members.enrol(read_card(card), role.value, vin=vin, plate=plate)
    return Result(_data(member), [f"{member.identity.name} is enrolled as {role.value}"])


@command(app)
async def revoke(name: Annotated[str, typer.Argument(metavar="NAME", help="A member or a vehicle.")]) -> Result:
    """End an identity for good. What it recorded stays valid."""
    async with connect() as client:
        return Result(_data(await client.members.revoke(name)), [f"{name} is revoked"])


@command(app, "list")
async def list_members(role: Annotated[RoleName | None, typer.Option(help="Only this role.")] = None) -> Result:
    """List members, and the vehicles that you may see."""
    async with connect() as client:
        roles = [role] if role else list(RoleName)
        members = [_data(member) for each in roles for member in await client.members.with_role(each.value)]
    rows = [["yes" if value is True else value or "-" for value in member.values()] for member in members]
    return Result({"members": members}, table(rows, ("NAME", "ROLE", "ORGANISATION", "REVOKED", "VIN", "PLATE")))
