"""A stopped node's two steps in a recovery: saying what it holds, and taking up the new epoch."""

import shutil
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from wayseal_node.home import Home
from wayseal_node.proposal import EPOCH_SHIFT
from wayseal_node.store import schema
from wayseal_node.store.bucket import copy_file
from wayseal_node.store.chain import ChainStore, Disk
from wayseal_node.store.database import all_rows
from wayseal_node.store.epoch import begin_epoch
from wayseal_node.store.folder import sync_directory
from wayseal_protocol.amendment import Holdings
from wayseal_protocol.charter import SignedCharter
from wayseal_protocol.era import Recovery
from wayseal_protocol.errors import Refused
from wayseal_protocol.wire import CHAINS, Chain


def _open_stores(home: Home, stack: ExitStack) -> dict[Chain, ChainStore]:
    stack.enter_context(home.locked())
    genesis = home.genesis()
    chains = [chain for chain in CHAINS if home.has_run(chain)]
    return {chain: stack.enter_context(closing(ChainStore(home.disk(chain), genesis, chain))) for chain in chains}


def holdings(path: Path) -> Holdings:
    with ExitStack() as stack:
        stores = _open_stores(Home(path), stack)
        notes = {}
        for chain, store in stores.items():
            for _, note in all_rows(store.ledger.store, schema.CHECKPOINT, schema.table_end(schema.CHECKPOINT)):
                notes[chain] = note
        return Holdings(1, {chain: store.ledger.transitions() for chain, store in stores.items()}, notes)


def recover(path: Path, recovery: Recovery, keep: Path) -> dict[Chain, bool]:
    """Rewrite the node's chains for the new epoch. The caller has verified the recovery.

    Returns, for each chain, whether this node held the checkpoint. The old folders are moved into `keep`.
    """
    home, record = Home(path), recovery.charters[-1]
    entry = record.charter.node(home.config().name)
    if entry is None:
        raise Refused("not-in-charter", f"the recovery record has no node {home.config().name}")
    home.require_outside(keep, "the old store")
    held = {}
    with home.locked():
        keep.mkdir(mode=0o700, parents=True, exist_ok=True)
        for chain in entry.seats:
            held[chain] = _recover_chain(home, home.genesis(), chain, recovery, keep)
    return held


def _recover_chain(home: Home, genesis: SignedCharter, chain: Chain, recovery: Recovery, keep: Path) -> bool:
    folder, fresh, retired = home.path / chain, home.path / f"{chain}.new", home.path / f"{chain}.old"
    held = True
    # Without `folder`, an earlier run stopped between the two renames, and `fresh` is whole.
    if folder.exists():
        shutil.rmtree(fresh, ignore_errors=True)
        with closing(ChainStore(home.disk(chain), genesis, chain)) as old:
            if old.pledges.ballot.term >> EPOCH_SHIFT >= recovery.point(chain).epoch and _is_recovered(old, recovery):
                held = old.ledger.current_era.nodes.epoch >= recovery.point(chain).epoch
            else:
                disk = Disk.at(fresh)
                held = begin_epoch(old, disk, genesis, recovery)
                for name in old.payloads.files.names() if held else ():
                    if "." not in name and _is_kept(old, name, recovery):
                        with closing(old.payloads.files.open(name)) as file:
                            copy_file(file, disk.payloads.create(name))
        if fresh.exists():
            folder.rename(retired)
    if fresh.exists():
        fresh.rename(folder)
        sync_directory(home.path)
    if retired.exists():
        # `keep` may hold another node's store, or what an interrupted run had copied of this one.
        name = f"{chain}-before-epoch-{recovery.point(chain).epoch}"
        places = (keep / (f"{name}.{number}" if number else name) for number in count())
        shutil.move(retired, next(place for place in places if not place.exists()))
    return held


def _is_recovered(store: ChainStore, recovery: Recovery) -> bool:
    """Whether the store is already as this recovery would leave it."""
    ledger = store.ledger
    if ledger.current_era.nodes.epoch >= recovery.point(ledger.chain).epoch:
        return True
    return ledger.tip.height == 0


def _is_kept(store: ChainStore, name: str, recovery: Recovery) -> bool:
    position = store.ledger.position(bytes.fromhex(name))
    return position is not None and position < recovery.checkpoint(store.ledger.chain).size
