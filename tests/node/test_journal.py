"""Telling a torn write from damage. The first must cost a node nothing, and the second must never pass for it."""

from hashlib import shake_128
from itertools import product

import pytest

from wayseal_consensus.messages import Entry
from wayseal_consensus.state import Write
from wayseal_lab.sim import cast
from wayseal_lab.sim.disk import SECTOR_BYTES, Drive
from wayseal_lab.sim.world import World
from wayseal_node.proposal import Proposal
from wayseal_node.store.chain import ChainStore
from wayseal_node.store.pledges import Pledges

GENESIS = cast.genesis(1)


def entry(payload_bytes, term=1):
    payload = shake_128(b"terms").digest(payload_bytes) or None
    call = cast.Pen(GENESIS.digest).sign(cast.signer("enterprise"), "orders.request", "platform", None, payload=payload)
    return Entry(term, 1, Proposal(1, [call]))


def open_store(journal=b""):
    drive = Drive(World(0))
    Pledges.create(drive.home)
    drive.journal.create("00000001.journal").restore(journal)
    return ChainStore(drive.disk(1 << 20), GENESIS, cast.CHAIN)


def journal_of(*entries):
    store = open_store()
    for index, each in enumerate(entries, 1):
        store.write(Write(index, [each], 0, None, []))
    return store.journal.folder.open("00000001.journal").durable


def entries_of(store):
    return store.log.slice(1, store.log.last_index, float("inf"))


@pytest.mark.parametrize("payload_bytes", [0, 300])
def test_a_write_torn_at_any_alignment_is_dropped_whole(payload_bytes):
    for padding in range(300, 300 + SECTOR_BYTES):
        first, last = entry(padding), entry(payload_bytes)
        old, new = journal_of(first), journal_of(first, last)
        versions = old.ljust(len(new), b"\x00"), new
        starts = range(len(old) - len(old) % SECTOR_BYTES, len(new), SECTOR_BYTES)
        for sectors in product(*({each[at : at + SECTOR_BYTES] for each in versions} for at in starts)):
            torn = old[: starts[0]] + b"".join(sectors)
            store = open_store(torn)
            assert not store.pledges.ballot.amnesic, padding
            assert entries_of(store) == ([first, last] if torn == new else [first]), padding


@pytest.mark.parametrize("payload_bytes", [0, 200])
def test_a_flipped_bit_anywhere_never_loses_an_entry_unnoticed(payload_bytes):
    entries = [entry(100), entry(payload_bytes)]
    sound = journal_of(*entries)
    for offset in range(len(sound)):
        flipped = bytearray(sound)
        flipped[offset] ^= 1 << offset % 8
        store = open_store(bytes(flipped))
        found = [each.data.transactions[0] for each in entries_of(store)]
        if not store.pledges.ballot.amnesic:
            assert [each.header for each in found] == [each.data.transactions[0].header for each in entries]
            assert sum(each.payload is not None for each in found) == bool(payload_bytes), "one payload is given up"


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_rebuild_does_not_execute_an_entry_that_a_lost_frame_had_replaced(goes_on):
    """After the damage only the ledger has block 1, and the journal still has an older entry in its place."""
    drive = Drive(World(0))
    Pledges.create(drive.home)
    disk = drive.disk(1 << 20)
    stale, kept, next_one = entry(10), entry(20, term=2), entry(30, term=2)
    store = ChainStore(disk, GENESIS, cast.CHAIN)
    store.write(Write(1, [stale], 0, None, []))
    store.write(Write(1, [kept, next_one], 0, None, []))
    store.apply([kept])
    drive.flip_journal(100)

    store = ChainStore(disk, GENESIS, cast.CHAIN)
    assert (store.pledges.ballot.amnesic, store.ledger.tip.term) == (True, 2)
    repaired = store.pledges.ballot._replace(amnesic=False)
    store.write(Write(2, [next_one] * goes_on, 1 + goes_on, repaired, []))
    assert not ChainStore(disk, GENESIS, cast.CHAIN).pledges.ballot.amnesic

    store = ChainStore(disk, GENESIS, cast.CHAIN, rebuild=True)
    assert (store.pledges.ballot.amnesic, store.ledger.tip.height) == (True, 0)
