"""An accident, its witnesses' votes, and their tally.

The tally is a pure function in integers, so the contract, the SDK and an offline verifier all reach the same finding.
It says whether the witnesses found a party over the speed limit. It says nothing of liability.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from wayseal_protocol.errors import Unproved
from wayseal_protocol.geohash import Cell
from wayseal_protocol.leaf import TransactionLeaf
from wayseal_protocol.transaction import read_header
from wayseal_protocol.wire import Hash, Id, Name, TimeMs, Wire

CONTRACT = "accidents"

Band = Literal[10, 20, 30, 50, 75, 100, 150, 200, 300]
"""A witness was no further from the crash than this many metres."""
BANDS_M: tuple[Band, ...] = (10, 20, 30, 50, 75, 100, 150, 200, 300)
UNIT_WEIGHT = 3_000_000
"""A vote weighs this divided by its band, which always leaves no remainder."""
ORGANISATION_CAP = UNIT_WEIGHT // BANDS_M[0]
"""All of one organisation's witnesses together weigh no more than one witness in the nearest band."""
QUORUM = 3

MAX_PARTIES = 16
MAX_PARTY_ORDERS = 32
MAX_ORGANISATION_VOTES = 64
MAX_SEALED_BYTES = 16 * 1024
MIN_LIMIT_KMH, MAX_LIMIT_KMH = 5, 200
MIN_WINDOW_S, DEFAULT_WINDOW_S, MAX_WINDOW_S = 60, 600, 86_400

Verdict = Literal["speeding", "within-limit"]
Outcome = Verdict | Literal["inconclusive"]


def accident_topic(accident: str) -> str:
    return "accident:" + accident


def cell_topic(cell: str) -> str:
    return "cell:" + cell


class Report(Wire, frozen=True):
    """What a party signs. Its own account of the crash is sealed in the payload."""

    vehicle: Name
    others: Annotated[tuple[Name, ...], Meta(max_length=MAX_PARTIES - 1)]
    orders: Annotated[tuple[Id, ...], Meta(max_length=MAX_PARTY_ORDERS)]
    cell: Cell
    limit_kmh: Annotated[int, Meta(ge=MIN_LIMIT_KMH, le=MAX_LIMIT_KMH)]
    time_ms: TimeMs
    window_s: Annotated[int, Meta(ge=MIN_WINDOW_S, le=MAX_WINDOW_S)]
    regulator: Name
    commitment: Hash


class Ballot(Wire, frozen=True):
    """What a witness signs. Its measurements are sealed in the payload."""

    accident: Id
    cell: Cell
    band_m: Band
    verdicts: Annotated[dict[Name, Verdict], Meta(max_length=MAX_PARTIES)]
    """By party. The witness abstains on any that it leaves out."""
    commitment: Hash


class Party(Wire, frozen=True):
    vehicle: str
    organisation: str
    orders: tuple[str, ...] = ()
    """Where its own evidence is. Only its own report can name them."""
    report: bytes = b""
    """The id of that transaction. Empty while the vehicle has only been named by another party."""
    limit_kmh: int = 0
    time_ms: int = 0
    """As its report gave them."""
    late: bool = False
    """It became a party after the voting ended, so the tally knows nothing of it."""
    admitted: bool = False
    """It reported while the voting was open, and so is a party by its own word."""


class Finding(Wire, frozen=True):
    vehicle: str
    outcome: Outcome
    reason: Literal["majority", "tie", "no-quorum"]
    speeding: int
    within_limit: int
    """The weights, after each organisation's cap."""
    witnesses: int
    """How many gave a verdict on this party."""


class Accident(Wire, frozen=True):
    """Each report, and the closing, emits the whole new value."""

    id: str
    cell: str
    limit_kmh: int
    """The first report's, against which witnesses vote."""
    time_ms: int
    """As first reported, or that report's block time if the vehicle's clock was plainly wrong."""
    reported_ms: int
    deadline_ms: int
    regulator: str
    """The member to whom measurements are sealed."""
    parties: tuple[Party, ...]
    closed_ms: int | None = None
    findings: tuple[Finding, ...] = ()

    @property
    def orders(self) -> list[str]:
        return sorted({order for party in self.parties for order in party.orders})

    @property
    def judged(self) -> list[Party]:
        return [party for party in self.parties if not party.late]

    @property
    def closed_early(self) -> bool:
        """Only the regulator can do that."""
        return self.closed_ms is not None and self.closed_ms <= self.deadline_ms

    def party(self, vehicle: str) -> Party | None:
        return next((party for party in self.parties if party.vehicle == vehicle), None)

    def has_admitted(self, vehicle: str) -> bool:
        return any(party.admitted for party in self.parties if party.vehicle == vehicle)

    def takes_votes(self, time_ms: int) -> bool:
        return self.closed_ms is None and time_ms <= self.deadline_ms


class Vote(Wire, frozen=True):
    vehicle: str
    organisation: str
    cell: str
    band_m: int
    verdicts: dict[str, Verdict]
    time_ms: int
    transaction: bytes


class Disclosure(Wire, frozen=True):
    """The regulator gave a member the keys of the measurements sealed so far."""

    member: str
    reason: str
    time_ms: int
    transaction: bytes


def weight_of(accident: Accident, vote: Vote, about: str) -> int:
    """A party's vote is a statement: it is kept, and weighs nothing.

    One that was only named keeps its weight about the others, or a party could silence a witness by naming it.
    """
    return 0 if vote.vehicle == about or accident.has_admitted(vote.vehicle) else UNIT_WEIGHT // vote.band_m


def _capped(weights: Counter[str]) -> Counter[str]:
    """Both sides shrink in proportion."""
    total = max(weights.total(), ORGANISATION_CAP)
    return Counter({verdict: weight * ORGANISATION_CAP // total for verdict, weight in weights.items()})


def _decide(vehicle: str, weights: Counter[str], witnesses: int) -> Finding:
    speeding, within = weights["speeding"], weights["within-limit"]
    if witnesses < QUORUM or speeding == within:
        reason: Literal["no-quorum", "tie"] = "no-quorum" if witnesses < QUORUM else "tie"
        return Finding(vehicle, "inconclusive", reason, speeding, within, witnesses)
    return Finding(
        vehicle, "speeding" if speeding > within else "within-limit", "majority", speeding, within, witnesses
    )


class _Count:
    """The votes on one party."""

    def __init__(self, accident: Accident, votes: Iterable[Vote], vehicle: str) -> None:
        self.by_organisation: defaultdict[str, Counter[str]] = defaultdict(Counter)
        witnesses = 0
        for vote in votes:
            if vehicle in vote.verdicts and (weight := weight_of(accident, vote, vehicle)):
                self.by_organisation[vote.organisation][vote.verdicts[vehicle]] += weight
                witnesses += 1
        self._total: Counter[str] = sum(map(_capped, self.by_organisation.values()), Counter())
        self.finding = _decide(vehicle, self._total, witnesses)

    def alternatives(self, organisation: str, verdict: Verdict, weight: int) -> tuple[Outcome, Outcome]:
        """The outcomes with one vote left out, and with it on the other side."""
        own, vehicle, witnesses = self.by_organisation[organisation], self.finding.vehicle, self.finding.witnesses
        others, rest = self._total - _capped(own), own - Counter({verdict: weight})
        opposite = Counter({"within-limit" if verdict == "speeding" else "speeding": weight})
        return (
            _decide(vehicle, others + _capped(rest), witnesses - 1).outcome,
            _decide(vehicle, others + _capped(rest + opposite), witnesses).outcome,
        )


def tally(accident: Accident, votes: Sequence[Vote]) -> tuple[Finding, ...]:
    return tuple(_Count(accident, votes, party.vehicle).finding for party in accident.judged)


@dataclass(frozen=True)
class CountedVote:
    vehicle: str
    organisation: str
    band_m: int
    verdict: Verdict | None
    """None if it abstained on this party."""
    weight: int
    """Before its organisation's cap."""
    is_party: bool
    is_named: bool
    """It counts as a witness, though another vehicle named it as a party."""
    without: Outcome
    """The outcome had it not voted."""
    reversed: Outcome
    """The outcome had it voted the other way."""
    decisive: bool
    """Whether either of those differs from the real outcome."""


@dataclass(frozen=True)
class Share:
    organisation: str
    cast: int
    counted: int
    has_party: bool
    """Whether one of the parties is its own vehicle."""


@dataclass(frozen=True)
class Explanation:
    finding: Finding
    votes: tuple[CountedVote, ...]
    organisations: tuple[Share, ...]

    @property
    def decisive(self) -> list[str]:
        """The witnesses of whom any one could have changed the outcome, by silence or by the other verdict."""
        return [vote.vehicle for vote in self.votes if vote.decisive]


def _explain(accident: Accident, votes: Sequence[Vote], vehicle: str) -> Explanation:
    count, counted = _Count(accident, votes, vehicle), []
    outcome, judged = count.finding.outcome, {party.vehicle for party in accident.judged}
    for vote in votes:
        verdict, weight = vote.verdicts.get(vehicle), weight_of(accident, vote, vehicle)
        others = count.alternatives(vote.organisation, verdict, weight) if verdict and weight else (outcome, outcome)
        decisive = others != (outcome, outcome)
        cast, named = weight if verdict else 0, bool(weight) and vote.vehicle in judged
        counted.append(
            CountedVote(
                vote.vehicle, vote.organisation, vote.band_m, verdict, cast, not weight, named, *others, decisive
            )
        )
    involved = {party.organisation for party in accident.parties}
    shares = [
        Share(name, weights.total(), _capped(weights).total(), name in involved)
        for name, weights in sorted(count.by_organisation.items())
    ]
    return Explanation(count.finding, tuple(counted), tuple(shares))


def explain(accident: Accident, votes: Sequence[Vote]) -> tuple[Explanation, ...]:
    """One for each party that is judged. Until the accident is closed, it is how the votes stand so far."""
    return tuple(_explain(accident, votes, party.vehicle) for party in accident.judged)


@dataclass(frozen=True)
class History:
    accident: Accident
    votes: tuple[Vote, ...]
    disclosures: tuple[Disclosure, ...]


def accident_in(leaf: TransactionLeaf) -> Accident | None:
    """The accident as a report or the closing left it."""
    return leaf.outcome.event(CONTRACT, "accident", Accident) if _is_ours(leaf) else None


def _is_ours(leaf: TransactionLeaf) -> bool:
    return read_header(leaf.header).contract == CONTRACT


def replay(leaves: Iterable[TransactionLeaf]) -> History:
    """From all the leaves of an accident's topic, in order. Raises `Unproved` unless its findings follow from them."""
    accident, votes, disclosures = None, [], []
    for leaf in filter(_is_ours, leaves):
        accident = accident_in(leaf) or accident
        if vote := leaf.outcome.event(CONTRACT, "vote", Vote):
            votes.append(vote)
        if disclosure := leaf.outcome.event(CONTRACT, "disclosure", Disclosure):
            disclosures.append(disclosure)
    if accident is None:
        raise Unproved("bad-accident", "there is no report among the accident's leaves")
    if accident.closed_ms is not None and accident.findings != tally(accident, votes):
        raise Unproved("bad-tally", f"the findings of accident {accident.id} do not follow from its votes")
    return History(accident, tuple(votes), tuple(disclosures))
