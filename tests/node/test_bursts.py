"""In a burst the leader asks only the voters that it needs, and tells the other nodes later."""

from wayseal_protocol.api import Lookup
from wayseal_protocol.leaf import Proof


async def test_a_burst_outlasts_the_silence_of_whichever_follower_was_cosigning(new_cluster):
    cluster = await new_cluster(3)
    order, leader = await cluster.open_order("vehicle-1"), await cluster.leader()
    async with cluster.connect("vehicle-1") as vehicle:
        vehicle.ledger.failover.prefer("notary", leader.name)
        for follower in (node for node in cluster.nodes if node.name != leader.name):
            for _ in range(20):
                await vehicle.submit(order, b"before")
            follower.find().suspend()
            try:
                receipts = [await vehicle.submit(order, b"during") for _ in range(20)]
            finally:
                follower.find().resume()
            assert not any(follower.name in receipt.cosigners for receipt in receipts)
            await cluster.agreed()


async def test_every_node_has_a_receipt_for_the_last_record_of_a_burst(cluster, order):
    async with cluster.connect("vehicle-1") as vehicle:
        for node in cluster.nodes:
            last = [await vehicle.submit(order, b"burst") for _ in range(10)][-1]
            request = Lookup("notary", last.batch.id)
            proof = await vehicle.ledger.ask_only(node.name, request, Proof)
            assert vehicle.ledger.trust.check_proof("notary", proof).leaf == last.batch.proved.leaf
