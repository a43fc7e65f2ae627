"""Who may begin and seal an export, and whose enrolments it shows."""

import pytest

from tests.chains import signer
from wayseal_protocol.errors import Refused
from wayseal_protocol.export import Seal, Selection
from wayseal_protocol.transaction import transaction_id


def selection(order):
    return Selection("order:" + order)


@pytest.mark.parametrize(("who", "code"), [("insurer", "no-access"), ("vehicle-1", "not-allowed")])
def test_only_a_party_that_can_hold_a_key_exports(chains, who, code):
    with pytest.raises(Refused) as refusal:
        chains.call(who, "notary", "exports.begin", selection(chains.open_order()))
    assert refusal.value.code == code


def test_an_export_is_sealed_once_and_by_its_exporter(chains):
    begin = chains.sign("platform", "notary", "exports.begin", selection(order := chains.open_order()))
    (link,) = chains.record("notary", begin).outcome.links
    assert (link.topic, link.count) == ("order:" + order, 3)
    seal = Seal(transaction_id(begin.header), bytes(32), bytes(32), 0, 0)
    with pytest.raises(Refused, match="no unsealed export"):
        chains.call("enterprise", "notary", "exports.seal", seal)
    chains.call("platform", "notary", "exports.seal", seal)
    with pytest.raises(Refused, match="no unsealed export"):
        chains.call("platform", "notary", "exports.seal", seal)


def test_a_party_sees_the_enrolments_of_the_orders_vehicles_and_no_other(chains):
    topic = "order:" + chains.open_order(["vehicle-1"])

    def enrolments(who, *names):
        return chains.view(who, "notary", "exports.enrolments", topic, [signer(name).public_key for name in names])[0]

    assert len(enrolments("enterprise", "vehicle-1", "platform")) == 2
    with pytest.raises(Refused, match="no part in"):
        enrolments("enterprise", "vehicle-2")
    with pytest.raises(Refused, match="not a party"):
        enrolments("insurer", "vehicle-1")
