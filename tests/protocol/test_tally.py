"""Properties of the tally, of verdicts from measurements, and of cells."""

import secrets

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from wayseal_protocol.accident import BANDS_M, ORGANISATION_CAP, UNIT_WEIGHT, Accident, Party, Vote, explain, tally
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.geohash import around, cell_at
from wayseal_protocol.measurement import Measurement, measurement_key, seal_measurement, unseal
from wayseal_protocol.sealing import Opener

PARTIES = (Party("truck", "a"), Party("car", "b", admitted=True))
ACCIDENT = Accident("0" * 32, "u33db", 50, 0, 0, 0, "regulator", PARTIES)
FAST, SLOW = "speeding", "within-limit"
OPPOSITE = {FAST: SLOW, SLOW: FAST, "inconclusive": "inconclusive"}


def votes_of(rows):
    return [
        Vote(f"witness-{number}", organisation, "u33db", band_m, {"truck": verdict} if verdict else {}, 0, b"")
        for number, (organisation, band_m, verdict) in enumerate(rows)
    ]


def finding(votes):
    return tally(ACCIDENT, votes)[0]


rows = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(BANDS_M), st.sampled_from([FAST, SLOW, None])))


def test_weights_are_exactly_inverse_to_the_band():
    assert {UNIT_WEIGHT // band_m * band_m for band_m in BANDS_M} == {UNIT_WEIGHT}


@pytest.mark.parametrize(
    ("cast", "outcome", "reason"),
    [
        ([], "inconclusive", "no-quorum"),
        ([("a", 10, FAST), ("b", 10, FAST), ("c", 10, None)], "inconclusive", "no-quorum"),
        ([("a", 50, FAST), ("b", 100, SLOW), ("c", 100, SLOW)], "inconclusive", "tie"),
        ([("a", 10, FAST)] + [("a", 30, SLOW)] * 3, "inconclusive", "tie"),
        ([("a", 10, SLOW)] * 50 + [("b", 10, FAST), ("c", 300, FAST)], FAST, "majority"),
    ],
    ids=["nobody", "an abstention", "a tie", "a tie under the cap", "a fleet of liars"],
)
def test_outcomes(cast, outcome, reason):
    assert (finding(votes_of(cast)).outcome, finding(votes_of(cast)).reason) == (outcome, reason)


@given(rows, st.randoms())
def test_neither_order_nor_the_parties_own_votes_matter(cast, random):
    votes = votes_of(cast)
    statements = [
        Vote(party.vehicle, party.organisation, "", 10, {"truck": SLOW}, 0, b"") for party in ACCIDENT.parties
    ]
    assert finding(random.sample(votes + statements, len(votes) + 2)) == finding(votes)


@given(rows)
def test_the_tally_favours_neither_side(cast):
    mirrored = [(organisation, band_m, OPPOSITE.get(verdict)) for organisation, band_m, verdict in cast]
    assert finding(votes_of(mirrored)).outcome == OPPOSITE[finding(votes_of(cast)).outcome]


@given(rows, st.sampled_from("abc"), st.sampled_from(BANDS_M))
def test_a_vote_never_harms_its_own_side(cast, organisation, band_m):
    before, after = finding(votes_of(cast)), finding(votes_of([*cast, (organisation, band_m, FAST)]))
    assert after.speeding >= before.speeding
    assert after.within_limit <= before.within_limit


@given(rows)
def test_the_explanation_agrees_with_a_recount_without_each_vote_and_with_it_reversed(cast):
    votes = votes_of(cast)
    explanation = explain(ACCIDENT, votes)[0]
    recounts = {vote.vehicle: finding([other for other in votes if other is not vote]).outcome for vote in votes}
    assert explanation.finding == finding(votes)
    assert {vote.vehicle: vote.without for vote in explanation.votes} == recounts
    for at, (organisation, band_m, verdict) in enumerate(cast):
        flipped = finding(votes_of([*cast[:at], (organisation, band_m, OPPOSITE.get(verdict)), *cast[at + 1 :]]))
        vote = explanation.votes[at]
        assert vote.reversed == flipped.outcome
        assert vote.decisive == ({vote.without, flipped.outcome} != {explanation.finding.outcome})
    assert all(share.counted <= min(share.cast, ORGANISATION_CAP) for share in explanation.organisations)
    assert sum(s.counted for s in explanation.organisations) == finding(votes).speeding + finding(votes).within_limit


def test_a_fast_witness_clears_a_parked_car_and_accuses_one_as_fast_as_itself():
    seen = Measurement(velocity=(30, 0), relative={"parked": (-30, 0), "alongside": (0, 0), "crossing": (-30, 13)})
    assert seen.verdicts(50) == {"parked": SLOW, "alongside": FAST, "crossing": SLOW}
    with pytest.raises(Refused, match="own velocity"):
        replace(seen, velocity=None).verdicts(50)


@given(st.integers(5, 200))
def test_the_limit_itself_is_within_the_limit(limit_kmh):
    seen = Measurement(speeds_mps={"at": limit_kmh * 1000 / 3600, "over": (limit_kmh + 0.01) / 3.6})
    assert seen.verdicts(limit_kmh) == {"at": SLOW, "over": FAST}
    assert replace(seen, uncertainty_mps=0.1).verdicts(limit_kmh) == {}


def test_bands():
    assert [Measurement(distance_m=metres).band_m() for metres in (0, 10, 10.1, 300)] == [10, 10, 20, 300]
    with pytest.raises(Refused, match="within 300 m"):
        Measurement(distance_m=300.5).band_m()


@pytest.mark.parametrize("fields", [{"lat": float("nan")}, {"distance_m": -1}, {"velocity": (float("inf"), 0)}])
def test_impossible_values_are_refused_by_name(fields):
    with pytest.raises(Refused, match=next(iter(fields))):
        Measurement(**fields).checked()


def test_a_sealed_measurement_cannot_be_guessed_or_passed_off_as_another_vehicles():
    regulator, seen = Opener(secrets.token_bytes(32)), Measurement(note="skid marks")
    (commitment, payload), (again, _) = (seal_measurement(b"net", b"me", regulator.public_key, seen) for _ in "12")
    assert commitment != again
    assert b"skid marks" in unseal(b"me", payload, measurement_key(b"net", b"me", payload, regulator))
    with pytest.raises(Unproved):
        measurement_key(b"net", b"copycat", payload, regulator)


def test_cells_are_standard_geohashes():
    assert [cell_at(42.605, -5.603), cell_at(57.64911, 10.40744), cell_at(-90, -180)] == ["ezs42", "u4pru", "00000"]


@given(st.floats(-90, 90), st.floats(-180, 180), st.floats(-0.04, 0.04), st.floats(-0.04, 0.04))
def test_a_nearby_position_is_in_a_cell_around_even_across_the_date_line(lat, lon, north, east):
    cells = around(cell_at(lat, lon))
    assert cell_at(min(max(lat + north, -90), 90), (lon + east + 180) % 360 - 180) in cells
    assert len(cells) == len(set(cells))
