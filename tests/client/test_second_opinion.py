"""What the SDK makes of nodes that disagree. The attack lab has the same lies told by a real node."""

import pytest

from wayseal import Refused, Unavailable
from wayseal.ledger import Ledger
from wayseal_protocol.api import Find, Found, Page, View
from wayseal_protocol.wire import encode

NO, BUSY, SILENT = Refused("revoked", "no"), Unavailable("busy", "later"), Unavailable("silent", "nothing")
DOWN, OTHER = ConnectionError("down"), Refused("not-assigned", "another reason")


async def outcome(client, answers, timeout_s=20):
    """`answers` are those of node-1, which is asked first, and of the other three."""
    asked = []

    async def action(node):
        asked.append(node)
        if isinstance(answer := answers[node != "node-1"], Exception):
            raise answer
        return answer

    client.ledger.failover.timeout_s = timeout_s
    try:
        return await client.ledger.failover.attempt("key", action, node="node-1"), len(asked)
    except (Refused, Unavailable) as error:
        return error.code, len(asked)


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (("yes", NO), ("yes", 1)),
        ((NO, NO), ("revoked", 2)),
        ((NO, "yes"), ("yes", 2)),
        ((NO, OTHER), ("not-assigned", 3)),
        ((NO, DOWN), ("revoked", 4)),
    ],
)
async def test_a_refusal_stands_on_two_nodes_word_or_when_no_other_can_be_reached(cluster, answers, expected):
    # The second node is picked at random, and the result must not depend on which.
    for _ in range(30):
        async with cluster.connect("insurer") as client:
            assert await outcome(client, answers) == expected


async def test_a_lone_refusal_does_not_stand_while_the_others_are_only_busy(cluster):
    async with cluster.connect("insurer") as client:
        assert (await outcome(client, (NO, BUSY), timeout_s=0.1))[0] == "busy"


async def test_a_node_that_sits_on_a_request_cannot_use_up_the_timeout(cluster):
    async with cluster.connect("insurer") as client:
        assert await outcome(client, (SILENT, "yes"), timeout_s=0) == ("yes", 2)


@pytest.mark.parametrize("is_asked_first", [True, False])
@pytest.mark.parametrize("lie", ["empty", "stale", "both", "doubled", "endless"])
async def test_one_liar_changes_no_page_whether_it_answers_or_confirms(
    cluster, order, monkeypatch, lie, is_asked_first
):
    request, ask, told = Find("key", "orders", "get", encode((order,))), Ledger._ask, []

    async def lying(self, asked, encoded, shape, check, node):
        if node != "node-1":
            return await ask(self, asked, encoded, shape, check, node)
        told.append(asked)
        return check(encode(Page([p.position for p in false.proofs], false.cursor)) if type(asked) is View else false)

    async with cluster.connect("platform") as platform:
        ledger = platform.ledger
        old = (await ledger.find(request))[0][0].proof
        await platform.orders.close(order)
        new = (await ledger.find(request))[0][0].proof
        proofs = {"empty": [], "stale": [old], "both": [old, new], "doubled": [new, new], "endless": [new]}[lie]
        false = Found(proofs, b"more" if lie == "endless" else None)
        monkeypatch.setattr(Ledger, "_ask", lying)
        hosts = ledger.failover.hosts("key")
        monkeypatch.setattr(ledger.failover, "second_opinions", lambda _, asked: [n for n in hosts if n not in asked])
        leaves, cursor = await ledger.find(request, node="node-1" if is_asked_first else "node-2")
    assert told
    assert ([each.proof.position for each in leaves], cursor) == ([new.position], None)
