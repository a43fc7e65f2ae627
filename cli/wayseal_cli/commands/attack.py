"""`wayseal attack`"""

from collections import Counter
from typing import Annotated

import typer

from wayseal_cli.invocation import command, group, options
from wayseal_cli.output import Result, say, table

app = group("Play misbehaving members against a temporary cluster on this machine.")


@command(app, "list")
def list_attacks() -> Result:
    """Show every attack, and what it tries."""
    from wayseal_lab.attacks.run import attacker, choose

    attacks = choose(beyond=True)
    data = [{"name": a.name, "by": attacker(a), "tried": a.tried, "beyond": a.defence is None} for a in attacks]
    rows = [(a.name, attacker(a), a.tried + ("" if a.defence else " Needs --beyond.")) for a in attacks]
    return Result({"attacks": data}, table(rows, ("NAME", "BY", "WHAT IT TRIES")))


@command(app)
async def run(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Default: all.")] = None,
    beyond: Annotated[
        bool, typer.Option("--beyond", help="Also play those that the design does not promise to stop.")
    ] = False,
    undefended: Annotated[
        bool, typer.Option("--undefended", help="Turn off the defence against each, to see it succeed.")
    ] = False,
) -> Result:
    """Say of each attack whether it was rejected, detected or succeeded. Fails if one succeeded."""
    from wayseal_lab.attacks.run import Played, choose, run_attacks

    def tell(each: Played) -> None:
        for line in (f"{each.name}: {each.outcome}", f"   Tried: {each.tried}", f"   Seen:  {each.evidence}"):
            say(line, error=options.json)

    played = await run_attacks(choose(names or (), beyond=beyond), tell, undefended=undefended)
    counts = Counter(each.outcome for each in played)
    summary = f"{counts['rejected']} rejected, {counts['detected']} detected, {counts['succeeded']} succeeded"
    succeeded = ", ".join(each.name for each in played if each.outcome == "succeeded")
    return Result({"attacks": played}, ["", summary], f"succeeded: {succeeded}" if succeeded else None)
