"""Backups: a copy of a running node's chains, with no keys and no pledges, and its restoration into a new node."""

import asyncio
import os
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from itertools import islice
from pathlib import Path
from typing import Literal

from wayseal_node.audit import Progress, Report, audit_locked
from wayseal_node.home import Home, write_synced
from wayseal_node.store.bucket import copy_file
from wayseal_node.store.chain import ChainStore
from wayseal_node.store.database import LevelDb, all_rows
from wayseal_node.store.folder import DiskFolder, make_directory
from wayseal_node.store.journal import segment_name
from wayseal_node.store.reader import Reader
from wayseal_protocol.charter import Document, SignedCharter
from wayseal_protocol.errors import Refused, Unavailable, Unproved
from wayseal_protocol.wire import CHAINS, Chain, Count, decode_json, encode_json

_MANIFEST = "backup.json"
_PARTS = ("ledger", "journal", "payloads")


class _Manifest(Document, frozen=True):
    """Written last: a folder without it is not a backup."""

    format: Literal[1]
    network: str
    heights: dict[Chain, Count]


def _shown(path: Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _failure(target: Path, error: OSError) -> Refused:
    return Refused("backup-failed", f"the node could not write the backup to {_shown(target)}: {error}")


@asynccontextmanager
async def writing(target: Path, genesis: SignedCharter, heights: dict[Chain, int]) -> AsyncIterator[None]:
    """Make `target`, and finish it with `heights` as they are when the block ends. On failure, remove it."""
    if os.path.lexists(target):
        raise Refused("exists", f"{_shown(target)} exists; a backup needs a new folder")
    try:
        make_directory(target)
        yield
        write_synced(target / "genesis.json", genesis.to_file())
        write_synced(target / _MANIFEST, encode_json(_Manifest(1, genesis.digest.hex(), heights)))
    except BaseException as error:
        await asyncio.to_thread(shutil.rmtree, target, ignore_errors=True)
        if isinstance(error, OSError):
            raise _failure(target, error) from None
        raise


def copy_chain(store: ChainStore, target: Path, may_go_on: Callable[[], bool], snapshot: Reader) -> int:
    """Returns the height copied. The journal's end is read after the snapshot was taken, so it has all its payloads."""

    def check() -> None:
        if not may_go_on():
            raise Unavailable("restarting", "the node stopped during the backup")

    try:
        end = store.journal.end
        make_directory(target)
        with closing(LevelDb(target / "ledger")) as database:
            rows = all_rows(snapshot.store, b"", b"\xff")
            while some := dict(islice(rows, 4096)):
                check()
                database.write(some, sync=True)
        segments = {segment_name(each): None for each in store.journal.segments() if each < end.segment}
        payloads = {name: None for name in store.payloads.files.names() if "." not in name}
        for part, source, sizes in (
            ("journal", store.journal.folder, {**segments, segment_name(end.segment): end.offset}),
            ("payloads", store.payloads.files, payloads),
        ):
            for name, size in sizes.items():
                check()
                with closing(source.open(name)) as file:
                    copy_file(file, DiskFolder(target / part).create(name), size)
    except OSError as error:
        # The target's disk being full is no reason for the node to distrust its own.
        raise _failure(target.parent, error) from None
    return snapshot.last_block().height


def restore(source: Path, path: Path, progress: Progress) -> Report:
    """Copy a backup into a node that has never run, and audit it there. If it is not sound, nothing is kept."""
    if not (source / _MANIFEST).is_file():
        raise Refused("not-a-backup", f"{source} is not a finished backup: it has no {_MANIFEST}")
    manifest, home = decode_json((source / _MANIFEST).read_bytes(), _Manifest, _MANIFEST), Home(path)
    with home.locked():
        if manifest.network != home.genesis().digest.hex():
            raise Refused("wrong-network", f"the backup is of network {manifest.network}, not of this node's")
        if any(home.has_run(chain) for chain in CHAINS):
            raise Refused("has-run", f"{path} has run before. A backup goes into a new node, with a new name and keys")
        try:
            for chain in manifest.heights:
                for part in _PARTS:
                    origin, target = (
                        DiskFolder(source / chain / part, read_only=True),
                        DiskFolder(home.path / chain / part),
                    )
                    for name in origin.names():
                        with closing(origin.open(name)) as file:
                            copy_file(file, target.create(name))
            report = audit_locked(home, home.genesis(), progress)
            problems = [*map(str, report.damage)] or [
                f"the {chain} chain ends at block {report.chains[chain].height}, not {height}"
                for chain, height in manifest.heights.items()
                if report.chains[chain].height != height
            ]
            if problems:
                raise Unproved("damaged", f"the backup is not sound: {'; '.join(problems)}")
        except BaseException:
            for folder in (home.path / chain / part for chain in CHAINS for part in _PARTS):
                shutil.rmtree(folder, ignore_errors=True)
            raise
    return report
