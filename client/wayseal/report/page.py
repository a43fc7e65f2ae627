"""From findings to HTML. Whatever a vehicle or a member wrote is escaped, and shown with nothing invisible in it."""

from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING

from wayseal import kinds
from wayseal.bundle.findings import Findings
from wayseal.bundle.wording import describe_scope, iso, some_records
from wayseal.inputs import from_ms
from wayseal.report import axes
from wayseal.report.batches import stands_out, totals
from wayseal.report.last_commands import crashes
from wayseal.report.observations import KMH_PER_MPS, Observations
from wayseal.report.plots import drives
from wayseal.report.timeline import timelines
from wayseal_protocol.accident import explain

if TYPE_CHECKING:
    import jinja2

MAX_ROWS = 1000
"""Of any one table. The page says how many it leaves out."""
_MAX_VEHICLES = 20
_MAX_TEXT_CHARACTERS = 2200


def _visible(value: object) -> object:
    """Control characters and those that reverse the text's direction could make a name read as another."""
    if type(value) is not str:
        return "" if value is None else value
    text = value if len(value) <= _MAX_TEXT_CHARACTERS else value[:_MAX_TEXT_CHARACTERS] + "\N{HORIZONTAL ELLIPSIS}"
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _when(moment: datetime | float | None) -> str:
    if moment is None:
        return ""
    time_ms = moment.timestamp() * 1000 if isinstance(moment, datetime) else moment
    return iso(from_ms(max(0, round(time_ms)))).replace("T", " ").removesuffix("Z")


@cache
def templates() -> "jinja2.Environment":
    # Imported here, since every client imports this module and few of them write a report.
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "when": _when,
        "records": some_records,
        "number": "{:,}".format,
        "score": lambda value: "" if value is None else f"{value:.4g}",
        "kmh": lambda mps: "" if mps is None else f"{mps * KMH_PER_MPS:.1f}",
    }
    environment.globals |= {"axes": axes, "describe_scope": describe_scope, "MAX_ROWS": MAX_ROWS}
    return environment


def render(findings: Findings, observations: Observations, *, verified: bool) -> str:
    """`verified` says that the findings are a verifier's. Otherwise they are the exporter's own account."""
    events, gaps, vehicles = observations.in_order(kinds.EVENT), findings.gaps(), sorted(observations.fixes)
    runs, histories = [*findings.runs()], [each.history for each in findings.listings if each.history]
    template = templates().get_template("report.html")
    return template.render(
        findings=findings,
        verified=verified,
        tally=sorted(findings.tally().items(), key=lambda row: (row[0].status != "intact", row[0])),
        warnings=findings.warnings(),
        refusals=[(vehicle, count) for (vehicle, _), count in observations.refused.items() if count],
        gaps=gaps,
        observations=observations,
        timelines=timelines(findings.batches, gaps),
        drives=[each for name in vehicles[:_MAX_VEHICLES] for each in drives(name, observations.fixes[name], events)],
        vehicles_left_out=len(vehicles[_MAX_VEHICLES:]),
        events=events,
        commands=observations.in_order(kinds.VOICE_COMMAND),
        crashes=crashes((history.accident for history in histories), observations),
        cabin=observations.in_order(kinds.CABIN_EVENT),
        accidents=[(history, explain(history.accident, history.votes)) for history in histories],
        files=[run for run in runs if run.file],
        batches=[run for run in runs if not run.file and stands_out(run)],
        totals=totals(runs),
    )
