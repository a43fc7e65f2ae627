"""The arguments and options that several commands take, so that one thing has one name and one form everywhere."""

import re
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wayseal_cli.invocation import time_option

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,2})?) *(?:([kmgt])(i?))?b?(?:/s)?", re.IGNORECASE)


def _parse_size(text: str) -> int:
    if not (match := _SIZE.fullmatch(text.strip())) or re.search(r"[a-zA-Z]b(/s)?$", text.strip()):
        raise typer.BadParameter(f"{text!r} is not a number of bytes, such as 500000, 500kB or 2GiB")
    power = " kmgt".index((match[2] or " ").lower())
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def size_option(help: str) -> Any:
    return typer.Option(parser=_parse_size, metavar="BYTES", help=help)


def _parse_range(text: str) -> range:
    if not (match := re.fullmatch(r"([0-9]{1,18})(?:\.\.([0-9]{1,18}))?", text.strip())):
        raise typer.BadParameter(f"{text!r} is neither a number, such as 7, nor a range, such as 1..8")
    if not (numbers := range(int(match[1]), int(match[2] or match[1]) + 1)):
        raise typer.BadParameter(f"the range {text} ends before it starts")
    return numbers


def range_option(help: str) -> Any:
    return typer.Option(parser=_parse_range, metavar="A..B", help=f"{help} One, or a range with both ends included.")


class ChainName(StrEnum):
    key = "key"
    notary = "notary"


Output = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write.")]
Genesis = Annotated[Path, typer.Option(metavar="FILE", help="Your own copy of the network's genesis file.")]
GenesisToJoin = Annotated[Path | None, typer.Option(metavar="FILE", help="To join a network that exists.")]
ClusterDir = Annotated[Path, typer.Option("--dir", metavar="DIR", help="The cluster's folder.")]
NodeDir = Annotated[Path, typer.Argument(metavar="NODE_DIR", help="The node's folder, or its node.toml.")]

RecordId = Annotated[str, typer.Argument(metavar="RECORD", help="The record's id.")]
OrderOption = Annotated[str, typer.Option("--order", metavar="ORDER", help="The order's id.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Kept for ever, and visible to node operators.")]

Vehicle = Annotated[str | None, typer.Option(metavar="NAME", help="Only this vehicle's records.")]
Since = Annotated[datetime | None, time_option("Only records captured from this time on.")]
Until = Annotated[datetime | None, time_option("Only records captured up to this time.")]

Count = Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after this many.")]
Follow = Annotated[bool, typer.Option(help="Wait for more, until interrupted.")]
After = Annotated[str | None, typer.Option(metavar="CURSOR", help="Resume after the one with this cursor.")]

SpoolOption = Annotated[Path | None, typer.Option(metavar="DIR", help="Default: the folder `spool` in the profile.")]
Rate = Annotated[int | None, size_option("The most to send each second, such as 200kB.")]

Zone = Annotated[
    str | None, typer.Option(metavar="ZONE", help="For a log's times with no zone, such as Europe/Berlin or +01:00.")
]
DateOrder = Annotated[Literal["dmy", "mdy", "ymd"] | None, typer.Option(help="For a log's dates such as 01/02/2027.")]
DecimalMark = Annotated[Literal["point", "comma"] | None, typer.Option(help="For a log's numbers such as 12,500.")]
SpeedUnit = Annotated[
    Literal["km/h", "m/s", "mph", "knots"] | None, typer.Option(help="For a log's speeds, if its heading has no unit.")
]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="Of the file's text, such as cp1252 or utf-16.")]
