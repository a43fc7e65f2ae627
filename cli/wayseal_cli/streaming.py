"""Results that are shown as they come."""

from collections.abc import AsyncIterator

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
