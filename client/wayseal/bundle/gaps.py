"""What the vehicles' own headers show that they signed, or may have, and that never reached the chain."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from wayseal.bundle.wording import some_records
from wayseal.inputs import from_ms
from wayseal_protocol.batch import END_OF_TRIP, HEARTBEAT, Notarised


@dataclass(frozen=True, slots=True)
class Gap:
    vehicle: str
    stream: str
    first: int
    """The sequence number of the first record that the chain lacks."""
    records: int | None
    """None where a recorder's trip has no signed end, so that nothing says how many records followed."""
    since: datetime | None
    until: datetime | None
    """The claimed times of the batches on either side."""
    batch: str | None
    """The id of the last batch in the gap, as the batch after it names it."""

    def __str__(self) -> str:
        if self.records is None:
            return f"a trip of {self.vehicle} has no signed end after {some_records(self.first)}; more may exist"
        return (
            f"{self.vehicle} signed {some_records(self.records)} that the listing lacks, ending with batch {self.batch}"
        )


def _stream_gaps(vehicle: str, stream: str, batches: list[Notarised]) -> Iterator[Gap]:
    reached, since = 0, None
    for batch in sorted((each.batch for each in batches), key=lambda batch: batch.first):
        if batch.first > reached:
            yield Gap(
                vehicle, stream, reached, batch.first - reached, since, from_ms(batch.start_ms), batch.previous.hex()
            )
        if batch.first + batch.count > reached:
            reached, since = batch.first + batch.count, from_ms(batch.end_ms)
    is_trip = any(each.batch.kind == HEARTBEAT for each in batches)
    ends = {each.batch.first + each.batch.count for each in batches if each.batch.kind == END_OF_TRIP}
    if is_trip and reached not in ends:
        yield Gap(vehicle, stream, reached, None, since, None, None)


def find_gaps(batches: Iterable[Notarised]) -> list[Gap]:
    streams = defaultdict(list)
    for notarised in batches:
        streams[notarised.accepted.vehicle, notarised.batch.stream.hex()].append(notarised)
    return [gap for (vehicle, stream), each in streams.items() for gap in _stream_gaps(vehicle, stream, each)]
