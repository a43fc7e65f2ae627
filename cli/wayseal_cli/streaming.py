"""Results that are shown as they come."""

from collections.abc import AsyncIterator, Iterator
from itertools import islice

from wayseal_cli.invocation import options
from wayseal_cli.output import say, to_json


async def print_each(name: str, items: AsyncIterator[tuple[object, str]], count: int | None) -> None:
    """Each item is its data and its line. With --json they have a line each, in the list `name` of one document."""
    shown, failed = 0, False
    try:
        async for data, line in items:
            if options.json:
                print("," if shown else f'{{"{name}": [', to_json(data), sep="\n", flush=True)
                options.has_printed = True
            else:
                say(line)
            if (shown := shown + 1) == count:
                break
    except Exception:
        failed = True
        raise
    finally:
        # An error before the first item is left to be the document.
        if options.json and (shown or not failed):
            print("]}" if shown else to_json({name: []}), flush=True)
            options.has_printed = True


def print_long(data: dict[str, object], name: str, rows: Iterator[object]) -> None:
    """The JSON document `data`, with one more list that may have millions of rows. Memory stays flat."""
    import msgspec

    print(to_json(data | {name: []}).removesuffix("]}"), end="")
    options.has_printed, comma = True, ""
    while some := list(islice(rows, 1024)):
        # Ten times as fast as `to_json`, but it leaves characters unescaped that can steer a terminal.
        text = msgspec.json.encode(some).decode()
        print(comma, (text if text.isascii() and "\x7f" not in text else to_json(some))[1:-1], sep="", end="")
        comma = ","
    print("]}")
