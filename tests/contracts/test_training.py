"""The training contract, on real ledgers."""

from contextlib import contextmanager

import pytest
from msgspec.structs import replace

from wayseal_protocol.errors import Refused
from wayseal_protocol.leaf import read_leaf
from wayseal_protocol.training import Bounds, Closed, Entry, Plan, Predicted, Release, Report, Turn, run_topic

SERVERS, VEHICLES = ("s-1", "s-2", "s-3"), ("vehicle-1", "vehicle-2")
PLAN = Plan(1, SERVERS, VEHICLES, 1, 2, bytes(32), b"")


@contextmanager
def refused(code):
    with pytest.raises(Refused) as raised:
        yield
    assert raised.value.code == code


def report(round, batches=((10, 1),), model=b"m" * 32):
    turns = tuple(Turn(vehicle, "s-1", tuple(Bounds(*each) for each in batches), ()) for vehicle in VEHICLES)
    return Report(round, turns, model, b"d" * 32)


class Run:
    def __init__(self, chains):
        self.chains = chains
        for name in SERVERS:
            chains.call("admin@platform", "key", "members.enrol", chains.card(name), "server", "", "")
        self.id = chains.call("platform", "notary", "training.begin", PLAN)

    def call(self, who, function, *arguments):
        return self.chains.call(who, "notary", f"training.{function}", self.id, *arguments)

    def entries(self, who="platform", view=None):
        view = view or ("topics.after", run_topic(self.id), 0)
        leaves = [self.chains.ledgers["notary"].leaf(at) for at in self.chains.view(who, "notary", *view)[0]]
        return [read_leaf(leaf).outcome.event("training", "entry", Entry) for leaf in leaves]

    def finish(self):
        for round in range(PLAN.rounds):
            for server in SERVERS[:2]:
                self.call(server, "report", report(round))


@pytest.fixture
def run(chains):
    return Run(chains)


def test_a_round_closes_only_when_a_majority_has_made_the_same_report(run):
    assert not run.call("s-1", "report", report(0))
    assert not run.call("s-1", "report", report(0))
    assert not run.call("s-2", "report", report(0, model=b"x" * 32))
    assert not run.call("s-3", "report", report(0, batches=[(11, 1)]))
    assert len(run.entries()) == 1
    assert run.call("s-3", "report", report(0))
    assert run.entries()[1:] == [Closed(report(0), ("s-1", "s-3"), None)]
    with refused("round-closed"):
        run.call("s-2", "report", report(0))


def test_a_report_that_was_replaced_no_longer_counts(run):
    run.call("s-1", "report", report(0))
    run.call("s-1", "report", report(0, model=b"x" * 32))
    assert not run.call("s-2", "report", report(0))


def test_an_epochs_means_are_over_the_batches_of_all_its_rounds(run):
    for round, batches in enumerate([[(100, -10)], [(200, 20), (600, 50)]]):
        for server in SERVERS[1:]:
            run.call(server, "report", report(round, batches))
    assert [each.means for each in run.entries()[1:]] == [None, Bounds(300, 20)]
    with refused("round-closed"):
        run.call("s-1", "report", report(2))


def test_reports_come_from_the_servers_and_fit_the_plan(run):
    first, second = report(0).turns
    for who, code, wrong in [
        ("platform", "not-allowed", report(0)),
        ("vehicle-1", "not-allowed", report(0)),
        ("s-1", "round-not-open", report(1)),
        ("s-1", "bad-report", replace(report(0), turns=(first,))),
        ("s-1", "bad-report", replace(report(0), turns=(first, replace(second, server="platform")))),
        ("s-1", "too-large", report(0, [(1, 1)] * 1025)),
        ("s-1", "malformed", report(0, [])),
        ("s-1", "malformed", report(0, [(float("nan"), 1)])),
    ]:
        with refused(code):
            run.call(who, "report", wrong)
    with refused("not-allowed"):
        run.call("vehicle-1", "post", "127.0.0.1:1", bytes(33))


def test_a_plan_names_enrolled_servers_once_and_the_platforms_own_vehicles(run, chains):
    for who, code, plan in [
        ("insurer", "not-allowed", PLAN),
        ("platform", "bad-plan", replace(PLAN, servers=("s-1", "s-1", "s-2"))),
        ("platform", "bad-plan", replace(PLAN, vehicles=("insurer",))),
        ("s-1", "not-allowed", PLAN),
        ("platform", "bad-plan", replace(PLAN, servers=("insurer",))),
        ("platform", "unknown-member", replace(PLAN, servers=("nobody",))),
    ]:
        with refused(code):
            chains.call(who, "notary", "training.begin", plan)


def test_predictions_follow_the_training_in_order_and_once(run):
    with refused("still-training"):
        run.call("s-1", "predict", "vehicle-1", 0, [1])
    run.finish()
    run.call("s-1", "predict", "vehicle-1", 0, [1, 2])
    with refused("already-tested"):
        run.call("s-2", "predict", "vehicle-1", 0, [3, 3])
    with refused("bad-report"):
        run.call("s-2", "predict", "vehicle-1", 3, [3])
    run.call("s-2", "predict", "vehicle-1", 2, [3])
    assert run.entries()[-2:] == [Predicted("vehicle-1", "s-1", 0, (1, 2)), Predicted("vehicle-1", "s-2", 2, (3,))]


def test_an_outsider_reads_the_release_and_not_the_history(run):
    released = ("training.released", run.id)
    with refused("still-training"):
        run.call("platform", "release")
    run.finish()
    with refused("not-released"):
        run.entries("insurer", released)
    with refused("not-allowed"):
        run.call("s-1", "release")
    run.call("platform", "release")
    assert run.entries("insurer", released) == [Release(run.id, "platform", b"m" * 32, b"d" * 32)]
    assert run.entries("regulator") == run.entries("vehicle-2")
    with refused("no-access"):
        run.entries("insurer")
