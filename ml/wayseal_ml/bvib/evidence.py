"""A trained encoder as a compressor of evidence.

The decoder is notarised in the same order as the latents, so whoever may open the order has all that a prediction
takes. It is used only if its SHA-256 is the one that the run released on the chain.
"""

from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, Literal, Self

from msgspec import Meta

from wayseal import Client, Receipt
from wayseal.files import StrPath, read_small
from wayseal.training import Run
from wayseal_ml.bvib.dataset import Array
from wayseal_ml.bvib.model import Decoder, Model
from wayseal_ml.model_file import MAX_MODEL_BYTES
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.limits import MIB
from wayseal_protocol.wire import Id, Wire, decode, encode

LATENTS, DECODER = "bvib-latents", "bvib-decoder"
MAX_RECORD_BYTES = 256 * MIB


class Latents(Wire, frozen=True):
    """The contents of a `bvib-latents` record."""

    format: Literal[1]
    run: Id
    decoder: Annotated[str, Meta(max_length=128)]
    """The id of a `bvib-decoder` record."""
    latents: bytes


@dataclass(frozen=True)
class Predictions:
    labels: list[str]
    run: str
    trained_by: str
    decoder_sha256: str


@dataclass(frozen=True)
class Compressor:
    client: Client
    order: str
    run: str
    model: Model
    decoder: str
    """The record that holds it."""

    @classmethod
    async def open(cls, client: Client, order: str, run: str, model_path: StrPath) -> Self:
        """Checks the model against the chain, and notarises its decoder. Keep it for as long as the order lasts."""
        file = read_small(model_path, "a model", MAX_MODEL_BYTES)
        model = Model.from_bytes(file, str(model_path))
        release = await Run(client.ledger, run).released()
        decoder = model.decoder.to_bytes()
        if (sha256(file).digest(), sha256(decoder).digest()) != (release.model, release.decoder):
            raise Unproved("wrong-model", f"{model_path} is not the model of run {release.run}: {release.model.hex()}")
        return cls(client, order, release.run, model, (await client.submit(order, decoder, DECODER)).record)

    async def submit(self, features: Array) -> Receipt:
        """One record with the latents of these samples, one a row."""
        most = (MAX_RECORD_BYTES - 1024) // self.model.design.code.sample_bytes
        if not 0 < len(features) <= most:
            raise Refused("bad-data", f"a record holds 1 to {most:,} samples, not {len(features):,}")
        self.model.require_fit(features)
        contents = Latents(1, self.run, self.decoder, self.model.compress(features))
        return await self.client.submit(self.order, encode(contents), LATENTS)


async def _fetch(client: Client, record: str, kind: str) -> bytes:
    _, notarised, _ = await client.parts.reader.locate(record)
    if notarised.batch.kind != kind:
        raise Refused("wrong-kind", f"record {record} is of the kind {notarised.batch.kind}, not {kind}")
    if (size := (await client.describe(record)).size) > MAX_RECORD_BYTES:
        raise Refused("too-large", f"record {record} has {size:,} bytes; the limit is {MAX_RECORD_BYTES:,}")
    return await client.fetch(record)


async def predict(client: Client, record: str) -> Predictions:
    """For anyone who may open the record and its decoder's."""
    contents = decode(await _fetch(client, record, LATENTS), Latents, "record of latents")
    release = await Run(client.ledger, contents.run).released()
    file = await _fetch(client, contents.decoder, DECODER)
    if sha256(file).digest() != release.decoder:
        raise Unproved("wrong-model", f"record {contents.decoder} is not the decoder that run {release.run} released")
    decoder = Decoder.from_bytes(file, f"record {contents.decoder}")
    labels = [decoder.code.classes[number] for number in decoder.predict(contents.latents)]
    return Predictions(labels, release.run, release.owner, release.decoder.hex())
