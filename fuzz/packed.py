"""Mutations that keep MessagePack well formed. Its decoder is compiled, so coverage is no guide to its syntax."""

import msgpack

_NUMBERS = (0, 1, 2, -1, 255, 256, 1 << 31, 1 << 40, 253_402_300_799_999, 1 << 62, (1 << 63) - 1, (1 << 64) - 1)
_STRANGERS = (None, True, 0, 1.5, "", "\x00", "vehicle-1", "regulator", b"", bytes(32), [], {})


def _change(value, chance, mutate_bytes):
    if chance.random() < 0.03:
        return chance.choice(_STRANGERS)
    match value:
        case bool():
            return not value
        case int():
            return chance.choice((*_NUMBERS, *(min(max(value + step, 0), 1 << 63) for step in range(-4, 5))))
        case bytes():
            return mutate(value, chance, mutate_bytes) or mutate_bytes(value, len(value) + chance.choice((0, 8)) or 1)
        case str():
            return mutate_bytes(value.encode(), len(value) + 8).decode(errors="replace")
        case dict() if value:
            key = chance.choice(list(value))
            return value | {key: _change(value[key], chance, mutate_bytes)}
        case list() if value:
            at, changed = chance.randrange(len(value)), list(value)
            if chance.random() < 0.1:
                changed[at : at + 1] = [value[at]] * chance.choice((0, 2, 20))
            else:
                changed[at] = _change(value[at], chance, mutate_bytes)
            return changed
    return chance.choice(_STRANGERS)


def mutate(data, chance, mutate_bytes):
    """Change one value, at any depth. None if `data` is not one packed list."""
    try:
        value = msgpack.unpackb(data)
        return msgpack.packb(_change(value, chance, mutate_bytes)) if isinstance(value, list) else None
    except (ValueError, TypeError, msgpack.UnpackException):
        return None
