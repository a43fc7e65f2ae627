"""Runs contracts in the real VM with no cluster, for their authors' tests."""

from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from wayseal_contracts.builtin import hosting, register
from wayseal_contracts.call import Block, Call
from wayseal_contracts.state import EmptyStore, State
from wayseal_protocol.batch import Accepted, Batch, Opening, record_id
from wayseal_protocol.deployment import Deployment, EntryPoint, clean_source, pack, source_hash, unpack
from wayseal_protocol.errors import Refused
from wayseal_protocol.facts import Identity, Member, Order, Role
from wayseal_protocol.gas import DEFAULT_CALL_GAS
from wayseal_protocol.keys import SeedSigner
from wayseal_protocol.leaf import Outcome, TransactionLeaf
from wayseal_protocol.transaction import sign_call, transaction_id
from wayseal_protocol.wire import encode

__all__ = ["Called", "Refused", "Sandbox", "SandboxContract"]

_NETWORK = bytes(32)
_STAFF: tuple[Role, ...] = ("platform", "enterprise", "regulator", "insurer")


class Called(NamedTuple):
    result: Any
    events: list[tuple[str, Any]]
    """Each one's name and data."""
    gas: int


class Sandbox:
    """A scratch chain. It starts with one member of each role, named after it, and the platform's vehicle-1."""

    def __init__(self, gas: int = DEFAULT_CALL_GAS) -> None:
        self.gas = gas
        self.height = 1
        self.time_ms = 1_800_000_000_000
        """Of the next block. It moves only when a test moves it."""
        self.keys: dict[str, SeedSigner] = {}
        """By member, to sign messages that a contract checks."""
        self.state = State(EmptyStore())
        self._identities: dict[str, Identity] = {}
        self._leaves: dict[bytes, bytes] = {}
        self._orders = 0
        for role in _STAFF:
            self.enrol(role, role)
        self.enrol("vehicle-1", "vehicle", "platform")

    def context(self, signer: str) -> Call:
        block = Block(_NETWORK, "notary", self.height, self.time_ms, lambda size, root: 0, self._leaves.get)
        return Call(self.state, block, register.require(self._identities.get(signer), "member", signer))

    def enrol(self, name: str, role: Role, organisation: str | None = None) -> None:
        self.keys[name] = SeedSigner(sha256(name.encode()).digest())
        identity = self._identities[name] = Identity(name, organisation or role, role, self.keys[name].public_key)
        register.apply(self.context(name), Member(identity, b"", "", ""))

    def open_order(self, *, enterprise: str = "enterprise", platform: str = "platform") -> str:
        """With every vehicle of that platform assigned. Returns its id."""
        self._orders += 1
        id, call = f"{self._orders:032x}", self.context(platform)
        parties = (self.context(enterprise).signer.organisation, call.signer.organisation)
        fleet = [
            each for each in self._identities.values() if (each.role, each.organisation) == ("vehicle", parties[1])
        ]
        vehicles = tuple(each.name for each in fleet)
        register.apply(call, Order(id, enterprise, platform, parties, "open", vehicles, b"", (), b"", b""))
        return id

    def grant(self, order: str, member: str) -> None:
        """Let a member see an order, as a granted request for access does."""
        register.parties.set(self.state, (member, order), True)

    def notarise(
        self, order: str, data: bytes, kind: str = "telemetry", vehicle: str = "vehicle-1"
    ) -> tuple[str, bytes]:
        """Put one record on the chain, captured now. Returns its id and its disclosure."""
        nonce, now = len(self._leaves).to_bytes(16), self.time_ms
        opening = Opening(nonce, sha256(data).digest(), len(data), now, "")
        batch = encode([Batch(order, kind, opening.commitment(), 1, now, now, nonce, 0, b"", 0, b"")])
        signed = sign_call(self.keys[vehicle], _NETWORK, "notary", "evidence", "submit", batch, data, nonce)
        outcome, id = Outcome("", encode(Accepted(vehicle, 0, b"")), (), (), 0), transaction_id(signed.header)
        self._leaves[id] = encode(TransactionLeaf(signed.header, signed.signature, self.height, now, outcome))
        self.height += 1
        return record_id(id, 0), encode((opening, []))

    def deploy(self, source: str | bytes | Path, name: str = "contract", *, by: str = "platform") -> "SandboxContract":
        """From a file's path, or from the source itself. Deploying a name again upgrades it."""
        text = clean_source(source.read_bytes() if isinstance(source, Path) else source)
        call, last, savepoint = self.context(by), hosting.deployed.get(self.state, name), self.state.savepoint()
        version, organisation = last.version + 1 if last else 1, call.signer.organisation
        gas = max(self.gas, DEFAULT_CALL_GAS)
        try:
            deployment = Deployment(name, version, source_hash(text), by, organisation, (), "deployed")
            hosting.install(call, gas, deployment, text, hosting.examine(call, gas, name, text))
        except Refused:
            self.state.roll_back(savepoint)
            raise
        return SandboxContract(self, name)

    def run(self, contract: str, function: str, arguments: bytes, by: str = "platform") -> Called:
        """With the arguments as they travel. A call that fails raises `Refused`, and changes nothing."""
        call, savepoint = self.context(by), self.state.savepoint()
        program = hosting.require_program(self.state, contract)
        try:
            result = hosting.run(call, self.gas, contract, program, function, arguments)
        except Refused:
            self.state.roll_back(savepoint)
            raise
        self.height += not program.entries[function][0].is_view
        return Called(unpack(result), [(event.name, unpack(event.data)) for event in call.events], call.gas)

    def digest(self) -> str:
        """Of the whole state."""
        return sha256(encode(sorted(self.state.writes.items()))).hexdigest()


class SandboxContract(NamedTuple):
    sandbox: Sandbox
    name: str

    def call(self, function: str, *arguments: object, by: str = "platform") -> Called:
        return self.sandbox.run(self.name, function, pack(arguments), by)

    def view(self, function: str, *arguments: object, by: str = "platform") -> Any:
        """The result alone."""
        return self.call(function, *arguments, by=by).result

    def interface(self) -> list[EntryPoint]:
        return hosting.require_program(self.sandbox.state, self.name).interface
