"""Receipts as text, and the signed notes in them. Whatever verifies must say what the true receipt says."""

from contextlib import suppress

from tests.chains import Chains
from wayseal_protocol.errors import WaysealError
from wayseal_protocol.note import join_note, split_note
from wayseal_protocol.tlog import read_proof, write_proof
from wayseal_protocol.trust import Trust


def prepare(folder):
    chains = Chains(folder)
    trust, proof = Trust(chains.genesis), chains.proof("key", chains.ledgers["key"].block(1).first)
    true = trust.check_proof("key", proof)
    chains.close()

    def check(data):
        with suppress(WaysealError):
            checkpoint, text, lines = split_note(data)
            assert (checkpoint.text(), join_note(text, lines)) == (text, data)
            assert trust.era_of("key", data).check_note(data).checkpoint == true.cosigned.checkpoint
        with suppress(WaysealError):
            proved = trust.check_proof("key", read_proof(data))
            assert (proved.leaf, proved.proof.position) == (true.leaf, proof.position)
            assert proved.cosigned.times_s == true.cosigned.times_s

    return [proof.checkpoint, write_proof(proof)], check
