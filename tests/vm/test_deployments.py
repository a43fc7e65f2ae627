"""Deployment, upgrade and calls on a real ledger."""

from contextlib import closing

import pytest

from tests.chains import ROLES, Chains
from tests.vm.programs import contract, function
from wayseal_contracts import runtime
from wayseal_contracts.builtin import BUILT_IN, deployments
from wayseal_contracts.state import State
from wayseal_node.errors import Damage
from wayseal_protocol.charter import Limits
from wayseal_protocol.deployment import Deployment, source_hash
from wayseal_protocol.errors import Refused
from wayseal_protocol.gas import DEFAULT_CALL_GAS
from wayseal_protocol.transaction import read_header

FIRST = contract("""
    count = Var[int](0)

    @export
    def add(amount: int) -> int:
        count.set(count.get() + amount)
        emit("changed", count.get())
        assert amount > 0, "too little"
        return count.get()

    @view
    def total() -> int:
        return count.get()
""")
SECOND = contract("""
    count = Var[int](0)
    label = Var[str]("")

    @migration
    def relabel(before: int) -> None:
        assert count.get() < 100, "too many to move"
        label.set(f"{count.get()} from version {before}, by {context.signer}")
        emit("moved")

    @view
    def total() -> str:
        return label.get()
""")


def send(chains, who, function, *arguments):
    result = chains.call(who, "notary", f"deployments.{function}", *arguments)
    return result and Deployment(*result)


def deploy(chains, source, version=1, name="tally"):
    for role in ROLES[:3]:
        deployment = send(chains, f"admin@{role}", "propose", name, version, source)
    assert deployment.status == "deployed"


def refused(code, action, *arguments):
    with pytest.raises(Refused) as refusal:
        action(*arguments)
    assert refusal.value.code == code


def test_it_takes_a_majority_of_organisations_to_approve_one_source(chains):
    hash = send(chains, "insurer", "propose", "tally", 1, FIRST).hash
    refused("not-allowed", send, chains, "insurer", "approve", "tally", 1, hash)
    refused("not-allowed", send, chains, "vehicle-1", "propose", "tally", 1, SECOND)
    refused("unknown-proposal", send, chains, "admin@insurer", "approve", "tally", 1, source_hash(SECOND))
    send(chains, "admin@regulator", "propose", "tally", 1, SECOND)
    for role in ("insurer", "insurer", "platform"):
        assert send(chains, f"admin@{role}", "approve", "tally", 1, hash).status == "proposed"
    refused("unknown-function", chains.call, "insurer", "notary", "tally.add", 1)
    assert send(chains, "admin@enterprise", "approve", "tally", 1, hash).status == "deployed"
    assert chains.call("vehicle-1", "notary", "tally.add", 2) == 2
    assert len(chains.view("insurer", "notary", "deployments.listing")) == 1
    refused("stale-proposal", send, chains, "admin@platform", "approve", "tally", 1, source_hash(SECOND))
    refused("unknown-function", chains.call, "insurer", "key", "tally.add", 1)


def test_a_withdrawn_approval_or_proposal_does_not_count(chains):
    proposal = ("tally", 1, send(chains, "insurer", "propose", "tally", 1, FIRST).hash)
    for role in ("platform", "regulator"):
        send(chains, f"admin@{role}", "approve", *proposal)
    refused("not-allowed", send, chains, "admin@enterprise", "withdraw", *proposal)
    send(chains, "admin@platform", "withdraw", *proposal)
    assert send(chains, "admin@enterprise", "approve", *proposal).status == "proposed"
    send(chains, "insurer", "withdraw", *proposal)
    assert send(chains, "admin@platform", "propose", "tally", 1, FIRST).approvals == ["platform"]


def test_open_proposals_are_limited(chains):
    for number in range(deployments.MAX_OPEN_PROPOSALS):
        send(chains, "insurer", "propose", f"c{number}", 1, FIRST)
    refused("too-many", send, chains, "admin@insurer", "propose", "more", 1, FIRST)
    deploy(chains, FIRST, name="c0")
    send(chains, "insurer", "propose", "more", 1, FIRST)


def test_an_upgrade_keeps_the_storage_and_migrates_as_its_proposer(chains):
    deploy(chains, FIRST)
    chains.call("insurer", "notary", "tally.add", 5)
    refused("storage-changed", deploy, chains, FIRST.replace("Var[int](0)", "Var[str]('')"), 2)
    deploy(chains, SECOND, 2)
    assert chains.view("insurer", "notary", "tally.total") == "5 from version 1, by admin@platform"
    refused("unknown-function", chains.call, "insurer", "notary", "tally.add", 1)


def test_a_failed_migration_leaves_the_old_version_in_force(chains):
    deploy(chains, FIRST)
    chains.call("insurer", "notary", "tally.add", 100)
    refused("assertion-failed", deploy, chains, SECOND, 2)
    refused("not-allowed", deploy, chains, SECOND.replace("assert count", "call_contract('a', 'b')  #"), 2)
    assert chains.call("insurer", "notary", "tally.add", 1) == 101


def test_a_contract_cannot_pass_for_a_built_in(chains):
    for name in (*BUILT_IN, "register"):
        refused("name-taken", deploy, chains, FIRST, 1, name)
    deploy(chains, FIRST, name="facts")
    outcome = chains.record("notary", chains.sign("insurer", "notary", "facts.add", 1)).outcome
    assert [event.contract for event in outcome.events] == [link.topic for link in outcome.links] == ["contract:facts"]


def test_views_and_dry_runs_change_nothing_and_are_metered(chains):
    deploy(chains, FIRST)
    deploy(chains, function("while True: pass").replace("@export", "@view"), name="spin")
    result, events, gas = chains.view("insurer", "notary", "deployments.dry_run", "tally", "add", b"\x91\x03")
    assert chains.view("insurer", "notary", "tally.total") == 0
    outcome = chains.record("notary", chains.sign("insurer", "notary", "tally.add", 3)).outcome
    assert (result, events, gas) == (outcome.result, [["contract:tally", "changed", b"\x03"]], outcome.gas)
    refused("not-a-view", chains.view, "insurer", "notary", "tally.add", 1)
    refused("is-view", chains.call, "insurer", "notary", "tally.total")
    refused("out-of-gas", chains.view, "insurer", "notary", "spin.main")


def test_failed_calls_use_up_their_blocks_gas_and_record_only_a_code(chains):
    deploy(chains, FIRST)
    deploy(chains, function("while True: pass"), name="spin")
    calls = [("tally.add", -1), ("spin.main",), ("tally.add", 1)]
    applied = chains.block("notary", [chains.sign("insurer", "notary", *call) for call in calls])
    failed, spun = (each.outcome for each in applied.transactions)
    assert (failed.error, failed.result, failed.events, failed.links) == ("assertion-failed", b"\xc0", (), ())
    assert 0 < failed.gas < spun.gas == DEFAULT_CALL_GAS
    assert len(applied.deferred) == 1
    assert chains.view("insurer", "notary", "tally.total") == 0


def test_compilation_is_paid_for_even_when_it_fails(chains):
    sources = ["x = (\n", "x = (" + "1," * 30_000]
    calls = [chains.sign("insurer", "notary", "deployments.propose", "a", 1, source) for source in sources]
    small, large = (each.outcome for each in chains.block("notary", calls).transactions)
    assert small.error == large.error == "bad-contract"
    assert 0 < 10 * small.gas < large.gas < DEFAULT_CALL_GAS


@pytest.mark.parametrize(
    ("limits", "code"), [(Limits(call_gas=10_000), "out-of-gas"), (Limits(gas_schedule=2), "unknown-gas-schedule")]
)
def test_the_charter_sets_the_gas(tmp_path, limits, code):
    with closing(Chains(tmp_path, limits)) as chains:
        refused(code, deploy, chains, FIRST)


@pytest.mark.parametrize("fault", [Damage("a flipped bit"), OSError("no disk"), MemoryError()])
def test_a_fault_of_the_host_never_becomes_an_outcome(chains, fault):
    deploy(chains, FIRST)
    ledger, transaction = chains.ledgers["notary"], chains.sign("insurer", "notary", "tally.add", 1)

    class Failing(State):
        def get(self, key):
            if b"contract:tally" in key and b"count" in key:
                raise fault
            return super().get(key)

    header, block = read_header(transaction.header), ledger.context(ledger.tip)
    with pytest.raises(type(fault)):
        runtime.execute(Failing(ledger.state()), block, transaction, header, b"", 0)
