"""The example contracts, tested as their author would: with the kit, and no cluster."""

from pathlib import Path

import pytest

from wayseal_contracts.testing import Refused, Sandbox

EXAMPLES = Path(__file__).parents[2] / "examples" / "contracts"
TERMS = (80, 500, 1200)


def test_a_claim_stands_on_evidence_of_its_own_order():
    sandbox = Sandbox()
    claims, order, other = sandbox.deploy(EXAMPLES / "claims.py"), sandbox.open_order(), sandbox.open_order()
    (record, _), (foreign, _) = sandbox.notarise(order, b"crash"), sandbox.notarise(other, b"crash")
    with pytest.raises(Refused, match="not a party"):
        claims.call("cover", order, 1000, by="insurer")
    sandbox.grant(order, "insurer")
    claims.call("cover", order, 1000, by="insurer")
    for cited, reason in [(foreign, "another order"), ("0" * 64 + "-0", "no record"), ("x", "not a record id")]:
        with pytest.raises(Refused, match=reason):
            claims.call("file", order, 1500, [record, cited], by="enterprise")
    assert claims.call("file", order, 1500, [record], by="enterprise").events == [("filed", 1)]
    with pytest.raises(Refused, match="pay from 0 to 1000"):
        claims.call("settle", 1, 1500, by="insurer")
    claims.call("settle", 1, 900, by="insurer")
    with pytest.raises(Refused, match="is settled"):
        claims.call("settle", 1, 100, by="insurer")
    assert claims.view("claim", 1, by="enterprise") == [order, "enterprise", 1500, [record], 900]
    with pytest.raises(Refused, match="only the claimant"):
        claims.view("claim", 1, by="platform")


def test_a_cold_chain_penalty_counts_each_proved_minute_once_up_to_its_cap():
    sandbox = Sandbox()
    cold, order = sandbox.deploy(EXAMPLES / "cold_chain.py"), sandbox.open_order()
    cold.call("offer", order, TERMS, by="enterprise")
    with pytest.raises(Refused, match="order's platform"):
        cold.call("agree", order, TERMS, by="enterprise")
    cold.call("agree", order, TERMS, by="platform")

    def report(reading, claimed=None, after_s=0):
        sandbox.time_ms += after_s * 1000
        proof = sandbox.notarise(order, reading, "temperature")
        return cold.call("report", *proof, claimed or reading, by="enterprise").result

    with pytest.raises(Refused, match="within the limit"):
        report(b"-15")
    with pytest.raises(Refused, match="not the reading"):
        report(b"40", claimed=b"95")
    (cool, _), (_, warm) = sandbox.notarise(order, b"40", "temperature"), sandbox.notarise(order, b"95", "temperature")
    with pytest.raises(Refused) as refusal:
        cold.call("report", cool, warm, b"95", by="enterprise")
    assert refusal.value.code == "bad-proof"
    assert [report(b"95", after_s=seconds) for seconds in (0, 10, 60, 60)] == [500, 500, 1000, 1200]
    assert [tenths for _, tenths in cold.view("minutes", order)] == [95] * 3
