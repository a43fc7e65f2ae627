"""Members' contracts through the SDK and the command line, on real nodes."""

import asyncio
import secrets

import pytest
from msgspec.structs import replace

import wayseal
from tests.vm.programs import contract
from tests.vm.test_examples import EXAMPLES, TERMS
from wayseal.contracts import disclosure, verify_call
from wayseal_lab.bench.contracts import cluster_calls, compute_times_cpython, deploy_by_majority, vm_calls_per_s
from wayseal_protocol.tlog import read_proof, write_proof


@pytest.fixture
def name():
    return "c" + secrets.token_hex(4)


async def test_receipts_and_subscriptions_carry_what_the_contract_did(cluster, name):
    source = contract("@export\ndef shout(values: list[Any]) -> Any:\n  for v in values: emit('e', v)\n  return values")
    await deploy_by_majority(cluster, name, source)
    values = [2**200, {1: b"\0", "é": None}, -(2**70)]
    async with cluster.connect("insurer") as insurer, cluster.connect("vehicle-1") as vehicle:
        live = vehicle.contracts.events(name, await vehicle.contracts.latest_cursor(name))
        first = asyncio.ensure_future(anext(live))
        tried, receipt = [
            await call(name, "shout", values) for call in (insurer.contracts.dry_run, insurer.contracts.call)
        ]
        assert receipt.result == [event.data for event in receipt.events] == values
        assert (tried.result, tried.events, tried.gas) == (receipt.result, receipt.events, receipt.gas)
        event = await first
        assert (event.data, event.transaction, event.height) == (values[0], receipt.transaction, receipt.height)
        await live.aclose()
        await insurer.contracts.call(name, "shout", ["last"])
        rest = [each.data async for each in vehicle.contracts.events(name, event.cursor, follow=False)]
        assert rest == [*values[1:], "last"]
        for wrong in (1.5, {1}, 2**300, "\ud800"):
            with pytest.raises(wayseal.Refused) as refusal:
                await insurer.contracts.call(name, "shout", [wrong])
            assert refusal.value.code == "bad-arguments"


async def test_a_contract_checks_a_reading_against_real_evidence(cluster, order, name):
    await deploy_by_majority(cluster, name, (EXAMPLES / "cold_chain.py").read_bytes())
    async with cluster.connect("vehicle-1") as vehicle:
        record = (await vehicle.submit_many(order, [b"40", b"95", b"41"], kind="temperature"))[1].record
    async with cluster.connect("enterprise") as enterprise, cluster.connect("platform") as platform:
        await enterprise.contracts.call(name, "offer", order, TERMS)
        await platform.contracts.call(name, "agree", order, TERMS)
        proof = (record, disclosure(await enterprise.receipt(record)))
        with pytest.raises(wayseal.Refused, match=r"line \d+: that is not the reading"):
            await enterprise.contracts.call(name, "report", *proof, b"99")
        await enterprise.contracts.call(name, "report", *proof, await enterprise.fetch(record))
        assert await platform.contracts.view(name, "penalty", order) == 500
    await cluster.agreed()


def test_command_line_from_proposal_to_events(cluster, cli, name, tmp_path):
    def by(who, *arguments, **options):
        return cli("contract", *arguments, "--as", cluster.profile(who), **options)

    file = EXAMPLES / "counter.py"
    hash = by("insurer", "deploy", file, "--name", name)["hash"]
    by("platform-admin", "source", name, hash, "-o", tmp_path / f"{name}.py")
    assert by("platform-admin", "deploy", tmp_path / f"{name}.py")["approvals"] == ["platform"]
    statuses = [by(f"{role}-admin", "approve", name, hash)["status"] for role in ("insurer", "regulator", "enterprise")]
    assert statuses == ["proposed", "deployed", "deployed"]
    assert by("insurer", "call", name, "add", 7, "--dry-run")["result"] == 7
    assert by("insurer", "call", name, "add", 2)["events"] == [{"name": "added", "data": {"by": "insurer", "total": 2}}]
    assert "must be positive" in by("insurer", "call", name, "add", -1, fails=True)["error"]["message"]
    assert by("regulator", "view", name, "total") == {"result": 2}
    assert [event["data"]["total"] for event in by("regulator", "events", name)["events"]] == [2]
    with wayseal.connect_blocking(cluster.profile("insurer")) as insurer:
        assert insurer.contracts.get(name) in insurer.contracts.all()


async def test_a_calls_receipt_and_a_disclosure_from_the_command_line(cluster, order, cli, name, tmp_path):
    await deploy_by_majority(cluster, name, (EXAMPLES / "cold_chain.py").read_bytes())
    async with cluster.connect("vehicle-1") as vehicle:
        record = (await vehicle.submit(order, b"95", kind="temperature")).record
    for who, function in (("enterprise", "offer"), ("platform", "agree")):
        async with cluster.connect(who) as party:
            await party.contracts.call(name, function, order, TERMS)
    proof, enterprise = tmp_path / "call.tlog-proof", ("--as", cluster.profile("enterprise"))
    arguments = [record, cli("contract", "disclosure", record, *enterprise)["disclosure"], b"95".hex()]
    called = cli("contract", "call", name, "report", *arguments, "--receipt", proof, *enterprise)
    verified = cli("verify", proof, "--genesis", cluster.genesis_file)
    assert called["result"] == 500
    assert verified == called | {"contract": name, "function": "report", "arguments": arguments, "verified": True}
    real = read_proof(proof.read_bytes())
    proof.write_bytes(write_proof(replace(real, leaf=real.leaf.replace(b"too-warm", b"all-well"))))
    with pytest.raises(wayseal.Unproved):
        verify_call(proof, cluster.genesis_file)


async def test_a_flood_of_the_costliest_calls_causes_no_election(new_cluster):
    source = contract("""
        @export
        def burn(rounds: int) -> None:
            a, b = 2**255 - 19, 2**130 + 1
            for _ in range(rounds):
                a // b; a % b; a // b; a % b
    """)
    cluster = await new_cluster(nodes=3, vehicles=0)
    await deploy_by_majority(cluster, "burn", source)

    async def terms():
        return {(chain, each.term) for status in await cluster.agreed() for chain, each in status.chains.items()}

    before = await terms()
    async with cluster.connect("insurer", timeout_s=300) as insurer:
        call, tried = insurer.contracts.call, await insurer.contracts.dry_run("burn", "burn", 1000)
        # Those that just fit run on every node. Those that do not, and dry runs, load the leader.
        fits = 1000 * 1_990_000 // tried.gas
        flood = [call("burn", "burn", rounds) for rounds in [fits, 10**9] * 16]
        flood += [insurer.contracts.dry_run("burn", "burn", 10**9) for _ in range(16)]
        answers = await asyncio.gather(*flood, return_exceptions=True)
    assert all(receipt.gas > 1_900_000 for receipt in answers[:32:2])
    assert {refusal.code for refusal in answers[1:32:2] + answers[32:]} == {"out-of-gas"}
    assert await terms() == before


async def test_the_benchmarks_run_and_check_their_results(cluster):
    assert min(vm_calls_per_s(0.01), compute_times_cpython(0.01), *await cluster_calls(cluster, 0.1)) > 0
