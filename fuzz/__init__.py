"""Fuzz targets for the decoders that Wayseal has written itself.

Each module in `TARGETS` has `prepare(folder)`, which returns valid inputs to start from and a check. The check raises
on a fault: any error that is not Wayseal's own, or a wrong input that is accepted. Only `__main__` needs atheris.
"""

TARGETS = ("transactions", "peer_messages", "notes", "bundles", "contract_source")
