"""`wayseal telemetry`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli.invocation import command, group, options
from wayseal_cli.output import Result, table, when
from wayseal_cli.parameters import DateOrder, DecimalMark, Encoding, SpeedUnit, Zone

if TYPE_CHECKING:
    from wayseal.kinds import Sample

app = group("Read GPX, NMEA and CSV logs.")


def _row(sample: "Sample") -> list[str]:
    measured = ((sample.lat, ".7f"), (sample.lon, ".7f"), (sample.speed_mps, ".2f"))
    rest = " ".join(f"{name}={value}" for name, value in (sample.cargo | sample.other).items() if value is not None)
    time = when(sample.time) if sample.time else "-"
    return [time, *("-" if value is None else format(value, shape) for value, shape in measured), rest]


@command(app)
def read(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A GPX, NMEA or CSV log.")],
    tz: Zone = None,
    date_order: DateOrder = None,
    decimal: DecimalMark = None,
    speed_unit: SpeedUnit = None,
    encoding: Encoding = "utf-8",
) -> Result:
    """Show a log's samples: times in UTC, speeds in m/s. Nothing is recorded."""
    from wayseal.telemetry import read_samples

    samples = read_samples(file, tz, date_order=date_order, decimal=decimal, speed_unit=speed_unit, encoding=encoding)
    lines = [] if options.json else table(map(_row, samples), ("TIME", "LAT", "LON", "M/S", "OTHER"))
    return Result({"samples": samples}, lines)
