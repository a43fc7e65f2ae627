"""`wayseal bundle`"""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, connect, group
from wayseal_cli.output import Result, progress_bar, table, when
from wayseal_cli.parameters import Output, Since, Until, Vehicle

if TYPE_CHECKING:
    from wayseal.bundle.findings import Findings

app = group("Export evidence that verifies offline, and see who has asked for, granted and exported it.")

Order = Annotated[str | None, typer.Option("--order", metavar="ORDER", help="The order's id.")]
Accident = Annotated[str | None, typer.Option("--accident", metavar="ACCIDENT", help="The accident's id.")]

_MAX_LINES = 20


def first_lines(lines: list[str]) -> list[str]:
    more = len(lines) - _MAX_LINES
    return lines[:_MAX_LINES] + ([f"... and {more:,} more; --json lists them all"] if more > 0 else [])


def summary_data(findings: "Findings") -> dict[str, object]:
    from msgspec.structs import asdict

    from wayseal.bundle.wording import describe_scope
    from wayseal.inputs import from_ms

    exports = [
        {
            listing.selection.subject: listing.selection.id,
            "export": listing.export.id.hex(),
            "exporter": listing.exporter,
            "exported": from_ms(listing.export.time_ms),
            "chosen": describe_scope(listing.selection),
            "entries": len(listing.entries),
            "findings": [*map(asdict, listing.history.accident.findings)] if listing.history else [],
            "custody": findings.custody(listing),
        }
        for listing in findings.listings
    ]
    return {
        "network": findings.network,
        "exports": exports,
        "counts": findings.counts(),
        "measurements": [
            {"accident": accident, "transaction": each.transaction, "vehicle": each.vehicle}
            | each.state._asdict()
            | {"measurement": each.measurement, "speeds_mps": each.speeds_mps, "contradicts": each.contradicts}
            for accident, measured in findings.measurements.items()
            for each in measured
        ],
        "gaps": findings.gaps(),
        "warnings": findings.warnings(),
    }


def summary_lines(findings: "Findings") -> Iterator[str]:
    from wayseal.bundle.wording import describe_scope, some_records
    from wayseal.inputs import from_ms

    rows = [("network", findings.network)]
    for listing in findings.listings:
        selection, time = listing.selection, when(from_ms(listing.export.time_ms))
        chosen = describe_scope(selection)
        rows.append((selection.subject, f"{selection.id}: {chosen}, exported by {listing.exporter} at {time}"))
        for finding in listing.history.accident.findings if listing.history else ():
            rows.append(("witnesses", f"{finding.witnesses} on {finding.vehicle}: {finding.outcome}, recounted"))
        if measured := findings.measurements.get(selection.id):
            states = Counter(each.state.status for each in measured)
            rows.append(("measurements", ", ".join(f"{count:,} {status}" for status, count in states.items())))
    for (status, reason), count in sorted(findings.tally().items()):
        rows.append((status, some_records(count) + (f": {reason}" if reason else "")))
    yield from table(rows)
    yield from first_lines(findings.warnings())


@command(app)
async def export(
    output: Output,
    order: Order = None,
    accident: Accident = None,
    since: Since = None,
    until: Until = None,
    vehicle: Vehicle = None,
    kind: Annotated[list[str] | None, typer.Option(metavar="KIND", help="Only this kind. Repeatable.")] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="For the custody log, where it stays for ever.")] = "",
) -> Result:
    """Write a ZIP of records in the clear, with their proofs and a report. It holds no key.

    An accident's has the votes, and the parties' records from their orders that you can read.
    A time window with no order takes in each of your orders that has records in it.
    """
    async with connect() as client:
        with progress_bar() as progress:
            findings = await client.bundles.export(
                output,
                order=order,
                accident=accident,
                since=since,
                until=until,
                vehicle=vehicle,
                kinds=kind or (),
                reason=reason,
                progress=progress,
            )
    verdict = f"Wrote {output}" if findings.counts()["intact"] else f"Wrote {output}, but it discloses NO RECORD"
    return Result({"bundle": output} | summary_data(findings), [verdict, *summary_lines(findings)])


@command(app)
async def custody(order: Order = None, accident: Accident = None) -> Result:
    """Show who asked, who granted and who exported. Reading with a key already granted cannot be logged."""
    async with connect() as client:
        log = await client.bundles.custody(order, accident=accident)
    rows = [(when(entry.time), entry.who, entry.action, entry.detail) for entry in log]
    return Result({"custody": log}, table(rows, ("NOTARISED", "WHO", "DID", "WHAT")))
