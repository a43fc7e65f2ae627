"""`wayseal verify`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.commands.bundle import first_lines, summary_data, summary_lines
from wayseal_cli.commands.evidence import description_data
from wayseal_cli.invocation import command, group, options
from wayseal_cli.output import Result, table, when
from wayseal_cli.parameters import Genesis
from wayseal_cli.streaming import print_long
from wayseal_protocol.errors import Refused

if TYPE_CHECKING:
    from wayseal.bundle.findings import Run

app = group("")


@command(app)
def verify(
    proof: Annotated[
        Path, typer.Argument(metavar="PROOF", help="A bundle's ZIP, or a .tlog-proof with its opening file beside it.")
    ],
    genesis: Genesis,
    file: Annotated[Path | None, typer.Option("--file", metavar="FILE", help="The file said to be the record.")] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For a bundle: write your own HTML report of what you verified.")
    ] = None,
) -> Result:
    """Check a bundle or a receipt, and that a file is its record. It needs no node and no key."""
    from zipfile import is_zipfile

    if proof.is_dir():
        raise Refused("bad-path", f"{proof} is a folder; if it is an unpacked bundle, zip it again and verify the ZIP")
    if proof.suffix.lower() == ".zip" or is_zipfile(proof):
        if file:
            raise typer.BadParameter("--file goes with a .tlog-proof; a bundle holds its own files.")
        return _verify_bundle(proof, genesis, report)
    if report:
        raise typer.BadParameter("--report goes with a bundle.")
    return _verify_receipt(proof, genesis, file)


def _verify_bundle(bundle: Path, genesis: Path, report: Path | None) -> Result:
    from wayseal.bundle.findings import BundleFailed
    from wayseal.bundle.verify import verify_bundle

    if report and report.resolve() == bundle.resolve():
        raise Refused("bad-path", "the report would replace the bundle; name another file")
    try:
        findings, failure = verify_bundle(bundle, genesis, report), None
    except BundleFailed as failed:
        findings, failure = failed.findings, failed.message
    if options.json:
        data = {"verified": not failure, "problems": findings.problems} | summary_data(findings)
        print_long(data | {"ignored": findings.ignored, "report": report}, "records", findings.records())
        return Result(None, [], failure)
    heading = ("RECORD", "STATE", "VEHICLE", "WHAT", "CAPTURED (CLAIMED)", "SIGNED AFTER", "SIGNED BEFORE")
    lines = [*table(map(_row, findings.runs()), heading), ""] if findings.batches else []
    lines += summary_lines(findings)
    if findings.ignored:
        lines.append(f"Ignored {len(findings.ignored):,} files that a file manager left, such as {findings.ignored[0]}")
    lines += first_lines([f"PROBLEM: {problem.message}" for problem in findings.problems])
    lines.append(f"Wrote {report}" if report else "The report inside is the exporter's word; --report makes your own.")
    good = f"Verified: {bundle} is as it was exported, and lists everything notarised up to then."
    return Result(None, [*lines, f"FAILED: {bundle} is not as it was exported." if failure else good], failure)


def _row(run: "Run") -> tuple[str, ...]:
    from wayseal.inputs import from_ms

    notarised, (after, before) = run.batch.notarised, run.batch.entry.bounds
    captured = when(from_ms(run.start_ms))
    if run.end_ms > run.start_ms:
        captured += f" +{(run.end_ms - run.start_ms) / 1000:.1f}s"
    return (
        run.name,
        run.state.status + (", late" if notarised.late else ""),
        notarised.accepted.vehicle,
        f"{notarised.batch.kind} {run.file.name[:40]}" if run.file else notarised.batch.kind,
        captured,
        when(after) if after else "not proved",
        when(before),
    )


def _verify_receipt(proof: Path, genesis: Path, file: Path | None) -> Result:
    import wayseal
    from wayseal.contracts import is_call
    from wayseal_cli.commands.contract import verified_call

    if is_call(proof):
        if file:
            raise typer.BadParameter("--file goes with a record's receipt; this is of a contract's call.")
        return verified_call(proof, genesis)
    verified = wayseal.verify(proof, genesis, file)
    described = verified.description
    facts = {name: getattr(verified, name) for name in verified.__slots__ if name != "description"}
    rows = [
        ("record", verified.record),
        ("order", verified.order),
        ("vehicle", verified.vehicle),
        ("content", f"{verified.kind} {described.name}, {described.size:,} bytes, SHA-256 {described.sha256}"),
        ("captured", f"{when(described.captured)}, by the vehicle's own claim"),
        ("signed after", when(verified.signed_after) if verified.signed_after else "not proved"),
        ("signed before", when(verified.signed_before)),
        ("cosigned by", ", ".join(verified.cosigners)),
        ("network", verified.network),
    ]
    if verified.late:
        rows.append(("LATE", f"{verified.late} handed it in; its vehicle did not submit it"))
    if verified.conflicts_with:
        rows.append(("WARNING", f"the vehicle signed a conflicting batch, {verified.conflicts_with}"))
    verdict = f"Verified: {file} is this record." if file else "The receipt is valid. No file was checked: see --file."
    return Result({"verified": True} | facts | description_data(described), [verdict, *table(rows)])
