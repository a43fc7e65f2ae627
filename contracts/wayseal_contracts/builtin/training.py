"""Training runs: servers report each round, a majority closes it, and the test stage records predictions."""

from hashlib import sha256

from msgspec.structs import replace

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import register, topics
from wayseal_contracts.builtin.metering import metered
from wayseal_contracts.builtin.orders import new_id
from wayseal_contracts.call import Call
from wayseal_contracts.state import State
from wayseal_contracts.storage import Table
from wayseal_protocol.api import Page
from wayseal_protocol.charter import Address
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Identity
from wayseal_protocol.keys import PublicKey
from wayseal_protocol.training import (
    CONTRACT,
    MAX_ROUND_BATCHES,
    Bounds,
    Classes,
    Closed,
    Entry,
    Opened,
    Plan,
    Post,
    Predicted,
    Release,
    Report,
    Totals,
    run_topic,
)
from wayseal_protocol.wire import Count, Id, Name, Wire, encode

contract = Contract(CONTRACT)


class _Run(Wire, frozen=True):
    owner: str
    organisation: str
    plan: Plan
    closed: int = 0
    """How many rounds."""
    totals: Totals = Totals()
    """Of the epoch so far."""
    model: bytes = b""
    decoder: bytes = b""


_runs = Table(CONTRACT, "run", _Run)
_reports = Table(CONTRACT, "report", dict[str, bytes])
"""By run: the digest of each server's report of the open round."""
_tested = Table(CONTRACT, "tested", int)
"""By run and vehicle: how many predictions are recorded."""
_releases = Table(CONTRACT, "release", int)
"""By run: the leaf that released it."""


def _load(state: State, id: str) -> _Run:
    return register.require(_runs.get(state, id), "run", id)


def _identity(state: State, name: str) -> Identity:
    """Refuses a member that has been revoked."""
    return register.identify(state, register.require(register.members.get(state, name), "member", name).identity.key)


def _require_reader(state: State, reader: Identity, id: str) -> None:
    run = _load(state, id)
    if not (
        reader.role in ("regulator", "node")
        or reader.name in (*run.plan.servers, *run.plan.vehicles)
        or (reader.organisation == run.organisation and reader.role in ("platform", "admin"))
    ):
        raise Refused("no-access", f"{reader.name} has no part in run {id}")


topics.READERS[CONTRACT] = _require_reader


def _as_server(call: Call, id: str) -> _Run:
    run = _load(call.state, id)
    if call.signer.name not in run.plan.servers:
        raise Refused("not-allowed", f"{call.signer.name} is not a server of run {id}")
    return run


def _require_trained(run: _Run, id: str) -> None:
    if run.closed < run.plan.rounds:
        raise Refused("still-training", f"run {id} has closed {run.closed} of its {run.plan.rounds} rounds")


def _record(call: Call, id: str, entry: Entry) -> None:
    call.emit(CONTRACT, "entry", entry)
    call.link(run_topic(id))


@contract.export("notary")
def begin(call: Call, plan: Plan) -> str:
    call.signer.require_role("begin a training run", "platform")
    for names in (plan.servers, plan.vehicles):
        if len(set(names)) < len(names):
            raise Refused("bad-plan", "the plan names a server or a vehicle twice")
    with metered(call):
        identities = {name: _identity(call.state, name) for name in (*plan.servers, *plan.vehicles)}
        for name in plan.vehicles:
            if (identities[name].role, identities[name].organisation) != ("vehicle", call.signer.organisation):
                raise Refused("bad-plan", f"{name} is not one of {call.signer.organisation}'s vehicles")
        for name in plan.servers:
            if identities[name].role != "server" and plan.servers != plan.vehicles:
                raise Refused(
                    "bad-plan", f"{name} is not a server, and only a run's vehicles may report in their place"
                )
        id = new_id(call)
        _runs.set(call.state, (id,), _Run(call.signer.name, call.signer.organisation, plan))
        _record(call, id, Opened(id, call.signer.name, plan, {name: each.key for name, each in identities.items()}))
    return id


@contract.export("notary")
def post(call: Call, id: Id, address: Address, tls_key: PublicKey) -> None:
    """Binds a server's TLS key to its identity."""
    with metered(call):
        _as_server(call, id)
        _record(call, id, Post(call.signer.name, address, tls_key))


def _check_report(run: _Run, id: str, report: Report) -> None:
    if report.round < run.closed or run.closed == run.plan.rounds:
        raise Refused("round-closed", f"round {report.round} of run {id} is not open any more")
    if report.round > run.closed:
        raise Refused("round-not-open", f"run {id} is in round {run.closed}, not {report.round}")
    if tuple(turn.vehicle for turn in report.turns) != run.plan.vehicles:
        raise Refused("bad-report", "a report has one turn for each of the plan's vehicles, in order")
    if any(turn.server not in run.plan.servers for turn in report.turns):
        raise Refused("bad-report", "the report names a server that the plan does not")
    if sum(len(turn.batches) for turn in report.turns) > MAX_ROUND_BATCHES:
        raise Refused("too-large", f"a round has {MAX_ROUND_BATCHES:,} batches at most")


def _close(call: Call, id: str, run: _Run, report: Report, servers: tuple[str, ...]) -> None:
    totals, means = run.totals.plus(report.turns), None
    if (run.closed + 1) % run.plan.epoch_rounds == 0:
        totals, means = Totals(), Bounds(totals.input // totals.batches, totals.label // totals.batches)
    run = replace(run, closed=run.closed + 1, totals=totals, model=report.model, decoder=report.decoder)
    _runs.set(call.state, (id,), run)
    _reports.delete(call.state, id)
    _record(call, id, Closed(report, servers, means))


@contract.export("notary")
def report(call: Call, id: Id, report: Report) -> bool:
    """Takes the place of the server's earlier report of the round. Returns whether it closed the round."""
    with metered(call):
        run = _as_server(call, id)
        _check_report(run, id, report)
        digest = sha256(encode(report)).digest()
        reports = (_reports.get(call.state, id) or {}) | {call.signer.name: digest}
        agreeing = tuple(server for server in run.plan.servers if reports.get(server) == digest)
        if closes := len(agreeing) >= run.plan.majority:
            _close(call, id, run, report, agreeing)
        else:
            _reports.set(call.state, (id,), reports)
    return closes


@contract.export("notary")
def predict(call: Call, id: Id, vehicle: Name, start: Count, classes: Classes) -> None:
    """A vehicle's test samples are recorded in order, and each once."""
    with metered(call):
        run = _as_server(call, id)
        _require_trained(run, id)
        if vehicle not in run.plan.vehicles:
            raise Refused("bad-report", f"{vehicle} is not a vehicle of run {id}")
        if start != (tested := _tested.get(call.state, id, vehicle) or 0):
            code = "already-tested" if start < tested else "bad-report"
            raise Refused(code, f"the next of {vehicle}'s test samples is number {tested}, not {start}")
        _tested.set(call.state, (id, vehicle), start + len(classes))
        _record(call, id, Predicted(vehicle, call.signer.name, start, classes))


@contract.export("notary")
def release(call: Call, id: Id) -> None:
    with metered(call):
        run = _load(call.state, id)
        if call.signer.name != run.owner:
            raise Refused("not-allowed", f"only {run.owner} can release run {id}")
        _require_trained(run, id)
        if _releases.get(call.state, id) is not None:
            raise Refused("already-released", f"run {id} has been released")
        _releases.set(call.state, (id,), call.position)
        _record(call, id, Release(id, run.owner, run.model, run.decoder))


@contract.view("notary")
def released(call: Call, id: Id) -> Page:
    _load(call.state, id)
    if (position := _releases.get(call.state, id)) is None:
        raise Refused("not-released", f"run {id} has not released a model")
    return Page([position])


@contract.view("notary")
def in_good_standing(call: Call, id: Id, name: Name) -> None:
    """Refuses a server or a vehicle of the run that has since been revoked."""
    _require_reader(call.state, call.signer, id)
    plan = _load(call.state, id).plan
    if name not in (*plan.servers, *plan.vehicles):
        raise Refused("no-access", f"{name} has no part in run {id}")
    _identity(call.state, name)
