"""Members' own contracts: deploying them, calling them, and following their events."""

import re
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from wayseal.files import StrPath, read_small, write_public
from wayseal.inputs import check_name, check_text
from wayseal.parts import Parts
from wayseal.profile import load_genesis
from wayseal.receipt import Receipt, opening_path
from wayseal.twin import Twin, blocking, blocking_iterator
from wayseal_protocol.api import View
from wayseal_protocol.batch import records_tree
from wayseal_protocol.charter import Document
from wayseal_protocol.deployment import (
    Deployment,
    EntryPoint,
    Trial,
    clean_source,
    contract_topic,
    pack,
    source_hash,
    unpack,
)
from wayseal_protocol.era import Proved
from wayseal_protocol.errors import Refused, Unproved
from wayseal_protocol.leaf import Event
from wayseal_protocol.tlog import read_proof, write_proof
from wayseal_protocol.transaction import Transaction, check_transaction, read_header, sign_call, transaction_id
from wayseal_protocol.trust import Transition, Trust
from wayseal_protocol.wire import decode, decode_json, encode, encode_json

T = TypeVar("T")

_CURSOR = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,9}))?")
_HASH = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True, slots=True)
class ContractEvent:
    contract: str
    name: str
    data: Any
    transaction: str = ""
    height: int = 0
    time_ms: int = 0
    cursor: str = ""
    """To resume after this event. This and the three before it are set only by `Contracts.events`."""


@dataclass(frozen=True, slots=True)
class DryRun:
    result: Any
    events: list[ContractEvent]
    gas: int


@dataclass(frozen=True, slots=True)
class CallReceipt(DryRun):
    """The verified proof of a call, which covers its result, events and gas."""

    proved: Proved
    trust: Trust = field(repr=False, compare=False)

    @property
    def transaction(self) -> str:
        return transaction_id(self.proved.leaf.header).hex()

    @property
    def height(self) -> int:
        return self.proved.leaf.height

    @property
    def call(self) -> tuple[str, str, list[Any]]:
        """The contract, the function and the arguments."""
        header = read_header(self.proved.leaf.header)
        return header.contract, header.function, unpack(header.arguments)

    @classmethod
    def of(cls, proved: Proved, trust: Trust) -> "CallReceipt":
        outcome = proved.leaf.outcome
        return cls(unpack(outcome.result), _events(outcome.events), outcome.gas, proved, trust)

    def export(self, path: StrPath) -> Path:
        """Write the `.tlog-proof` to `path`, and beside it the opening file, whose path is returned."""
        write_public(Path(path), write_proof(self.proved.proof))
        write_public(opening_path(path), encode_json(_CallOpening(1, encode(self.trust.transitions["notary"]))))
        return opening_path(path)


class _CallOpening(Document, frozen=True):
    format: Literal[1]
    transitions: bytes
    """As in a record's opening file. The leaf holds all the rest."""


def is_call(proof: StrPath) -> bool:
    """Whether an exported receipt claims to be of a contract's call, and not of a record."""
    try:
        decode_json(read_small(opening_path(proof), "an opening file"), _CallOpening, "opening file")
    except (Refused, OSError):
        return False
    return True


def verify_call(proof: StrPath, genesis: StrPath) -> CallReceipt:
    """Check an exported `CallReceipt` offline, from the genesis file alone."""
    trust, receipt = Trust(load_genesis(genesis)), read_proof(read_small(proof, "a receipt"))
    opened = decode_json(read_small(opening_path(proof), "an opening file"), _CallOpening, "opening file of a call")
    trust.extend("notary", decode(opened.transitions, list[Transition], "list of node set changes"))
    proved = trust.check_proof("notary", receipt)
    leaf = proved.leaf
    check_transaction(Transaction(leaf.header, leaf.signature), trust.network, "notary", needs_payload=False)
    if leaf.outcome.error:
        raise Unproved("failed-call", f"the receipt is of a call that failed with {leaf.outcome.error}")
    return CallReceipt.of(proved, trust)


def disclosure(receipt: Receipt) -> bytes:
    """What a contract needs to check a record's bytes against the chain. It shows nothing of the batch's others."""
    openings = receipt.batch.openings
    return encode((openings[receipt.index], records_tree(openings).inclusion(receipt.index)))


def _events(events: Iterable[Event]) -> list[ContractEvent]:
    return [ContractEvent(event.contract.partition(":")[2], event.name, unpack(event.data)) for event in events]


def _names(contract: str, function: str) -> tuple[str, str]:
    return check_name(contract, "contract"), check_text(function, "function's name", 64)


def _check_hash(hash: str) -> str:
    if not _HASH.fullmatch(clean := hash.strip().lower()):
        raise Refused("bad-id", f"{hash!r} is not the hash of a source: that is 64 hex digits")
    return clean


class Contracts:
    def __init__(self, parts: Parts) -> None:
        self._ledger = parts.ledger

    async def _ask(self, function: str, *arguments: object, shape: type[T]) -> T:
        return await self._ledger.view("notary", "deployments", function, *arguments, shape=shape)

    async def _current(self, name: str) -> Deployment | None:
        shape: Any = Deployment | None
        current: Deployment | None = await self._ask("current", check_name(name, "contract"), shape=shape)
        return current

    async def _send(self, function: str, name: str, current: Deployment | None, argument: str) -> bytes:
        version = current.version + 1 if current else 1
        transaction = self._ledger.sign("notary", "deployments", function, name, version, argument)
        return (await self._ledger.submit("notary", transaction)).leaf.outcome.result

    async def _vote(self, function: str, name: str, hash: str, argument: str) -> Deployment:
        current = await self._current(name)
        if current is None or current.hash != hash:
            try:
                return decode(await self._send(function, name, current, argument), Deployment, "result")
            except Refused as refusal:
                # Others may have made the majority meanwhile.
                current = await self._current(name) if refusal.code == "stale-proposal" else None
                if current is None or current.hash != hash:
                    raise
        return current

    async def deploy(self, name: str, source: str | bytes) -> Deployment:
        """Propose a contract's first or next version. From an admin, this is its organisation's approval too."""
        text = clean_source(source)
        return await self._vote("propose", name, source_hash(text), text)

    async def approve(self, name: str, hash: str) -> Deployment:
        """As an admin. The approval that makes a majority deploys the contract, and runs its migration."""
        return await self._vote("approve", name, _check_hash(hash), _check_hash(hash))

    async def withdraw(self, name: str, hash: str) -> None:
        """Take back one's own proposal or, as another organisation's admin, its approval."""
        await self._send("withdraw", name, await self._current(name), _check_hash(hash))

    async def get(self, name: str) -> Deployment:
        """The version in force."""
        if (current := await self._current(name)) is None:
            raise Refused("unknown-contract", f"there is no contract {name} in force")
        return current

    async def all(self) -> list[Deployment]:
        """The contracts in force, then the open proposals."""
        return await self._ask("listing", shape=list[Deployment])

    async def source(self, name: str, hash: str | None = None) -> str:
        """Of the version in force, or of the proposal with that hash. The text is checked against the hash."""
        hash = (await self.get(name)).hash if hash is None else _check_hash(hash)
        source = await self._ask("source", check_name(name, "contract"), hash, shape=str)
        if source_hash(source) != hash:
            raise Unproved("bad-answer", "the node gave a source that does not have that hash")
        return source

    async def interface(self, name: str) -> list[EntryPoint]:
        return await self._ask("interface", check_name(name, "contract"), shape=list[EntryPoint])

    async def call(self, contract: str, function: str, *arguments: object) -> CallReceipt:
        """Raises `Refused` if the call fails, and then it has changed nothing."""
        ledger = self._ledger
        signed = sign_call(
            ledger.profile.signer, ledger.network, "notary", *_names(contract, function), pack(arguments)
        )
        return CallReceipt.of(await ledger.submit("notary", signed), ledger.trust)

    async def view(self, contract: str, function: str, *arguments: object) -> Any:
        """One node's word: nothing proves it."""
        return await self._ledger.ask(View("notary", *_names(contract, function), pack(arguments)), bytes, unpack)

    async def dry_run(self, contract: str, function: str, *arguments: object) -> DryRun:
        """What the call would do in the last block, by one node's word. Nothing is recorded."""
        trial = await self._ask("dry_run", *_names(contract, function), pack(arguments), shape=Trial)
        return DryRun(unpack(trial.result), _events(trial.events), trial.gas)

    async def latest_cursor(self, contract: str) -> str:
        """For `events` to skip all that there are now."""
        topic = contract_topic((await self.get(contract)).name)
        return str(await self._ledger.view("notary", "topics", "length", topic, shape=int))

    async def events(
        self, contract: str, after: str | None = None, *, follow: bool = True
    ) -> AsyncIterator[ContractEvent]:
        """From the first, or from after a cursor, in order and each with a verified receipt. None can be left out."""
        if not (cursor := _CURSOR.fullmatch(after or "0")):
            raise Refused("bad-cursor", f"{after!r} is not the cursor of an event")
        whole, seen = int(cursor[1]), int(cursor[2] or 0)
        topic = contract_topic((await self.get(contract)).name)
        async for number, proved in self._ledger.follow("notary", topic, whole, wait=follow):
            leaf = proved.leaf
            origin = (transaction_id(leaf.header).hex(), leaf.height, leaf.time_ms)
            own = [event for event in leaf.outcome.events if event.contract == topic]
            for count, event in enumerate(own[seen:], seen + 1):
                yield ContractEvent(contract, event.name, unpack(event.data), *origin, f"{number - 1}.{count}")
            seen = 0


class BlockingContracts(Twin):
    deploy = blocking(Contracts.deploy)
    approve = blocking(Contracts.approve)
    withdraw = blocking(Contracts.withdraw)
    get = blocking(Contracts.get)
    all = blocking(Contracts.all)
    source = blocking(Contracts.source)
    interface = blocking(Contracts.interface)
    call = blocking(Contracts.call)
    view = blocking(Contracts.view)
    dry_run = blocking(Contracts.dry_run)
    latest_cursor = blocking(Contracts.latest_cursor)
    events = blocking_iterator(Contracts.events)
