"""A contract's values as JSON, which has no bytes and only text keys. Bytes are written in hex."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from wayseal_contracts.vm.boundary import ANY
from wayseal_protocol.deployment import EntryPoint, Shape
from wayseal_protocol.errors import Refused


def _members(shape: Shape) -> dict[str, Shape]:
    return {member.kind: member for member in (shape.parts if shape.kind == "union" else (shape,))}


def _distinct(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise Refused("bad-arguments", "an object has the same key twice")
    return found


def _key(text: str, shape: Shape) -> object:
    with suppress(ValueError):
        if shape.kind == "int":
            return int(text)
    return _from_json(text, shape)


def _from_json(value: Any, shape: Shape) -> object:
    """What does not fit the shape is left for the VM to refuse."""
    members = _members(shape)
    if isinstance(value, str) and "bytes" in members and "str" not in members:
        try:
            return bytes.fromhex(value)
        except ValueError:
            raise Refused("bad-arguments", f"{value[:40]!r} is not bytes in hex") from None
    if isinstance(value, dict) and "dict" in members:
        keys, values = members["dict"].parts
        return _distinct([(_key(key, keys), _from_json(item, values)) for key, item in value.items()])
    if isinstance(value, list):
        if "row" in members and len(value) == len(members["row"].parts):
            return [*map(_from_json, value, members["row"].parts)]
        if sequence := members.get("list") or members.get("tuple"):
            return [_from_json(item, sequence.parts[0]) for item in value]
    return value


def _argument(text: str, shape: Shape) -> object:
    members = _members(shape)
    try:
        value = json.loads(text, object_pairs_hook=_distinct)
    except (ValueError, RecursionError):
        if text.startswith("--"):
            # A mistyped --dry-run must not become an argument of a real call.
            raise Refused("bad-arguments", f"there is no option {text[:40]}; as text, it needs JSON's quotes") from None
        if not members.keys() & {"str", "bytes"} or text.startswith('"'):
            raise Refused("bad-arguments", f"{text[:40]!r} is not JSON") from None
        value = text
    # Hex that happens to read as a number.
    is_hex = type(value) in (int, float) and members.keys() - {"None"} == {"bytes"}
    return _from_json(text if is_hex else value, shape)


def read_arguments(entries: Iterable[EntryPoint], function: str, texts: Sequence[str]) -> list[object]:
    """Each text is JSON. Where it is not, and the parameter takes text or bytes, it stands for itself."""
    known = {entry.name: entry for entry in entries}
    if function not in known:
        raise Refused(
            "unknown-function", f"there is no entry point {function}; there are: {', '.join(known) or 'none'}"
        )
    shapes = [parameter.shape for parameter in known[function].parameters]
    return [_argument(text, shapes[at] if at < len(shapes) else ANY) for at, text in enumerate(texts)]


def to_json(value: Any) -> Any:
    if isinstance(value, dict):
        shown = {str(to_json(key)): to_json(item) for key, item in value.items()}
        # Keys such as 1 and "1" would fall together.
        return shown if len(shown) == len(value) else [to_json(pair) for pair in value.items()]
    if isinstance(value, list | tuple):
        return [*map(to_json, value)]
    return value.hex() if isinstance(value, bytes) else value
