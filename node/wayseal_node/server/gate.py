"""Who may come in: the greeting, the check of each credential, and each member's allowance."""

import hmac
import secrets
import time

from wayseal_node.server.caller import Caller
from wayseal_node.server.chains import Chains
from wayseal_node.server.rates import Rates
from wayseal_node.server.shares import Shares
from wayseal_node.server.standing import Standing
from wayseal_protocol.errors import Refused, Unavailable
from wayseal_protocol.handshake import CHALLENGE_LIFETIME_S, Credential, Greeting
from wayseal_protocol.wire import encode


class Gate:
    def __init__(self, standing: Standing, chains: Chains) -> None:
        self._standing = standing
        self._chains = chains
        self._secret = secrets.token_bytes(32)
        self.rates = Rates(standing)
        self.shares = Shares()

    def _tag(self, issued: bytes) -> bytes:
        return hmac.digest(self._secret, issued + self._standing.keys.tls_key, "sha256")[:16]

    def greeting(self) -> bytes:
        # The challenge vouches for itself, so strangers cost the node no memory.
        issued = int(time.monotonic()).to_bytes(8) + secrets.token_bytes(8)
        trust = self._standing.trust
        return encode(
            Greeting(1, trust.network, self._standing.certificate, issued + self._tag(issued), trust.transitions)
        )

    def read_credential(self, authorization: str) -> Caller:
        standing = self._standing
        credential = Credential.parse(authorization)
        issued, tag = credential.challenge[:16], credential.challenge[16:]
        age_s = time.monotonic() - int.from_bytes(issued[:8])
        if not hmac.compare_digest(tag, self._tag(issued)) or age_s > CHALLENGE_LIFETIME_S:
            raise Unavailable("stale-challenge", "the challenge is not a recent one of this node; get a new greeting")
        credential.check(standing.trust.network, standing.keys.tls_key)
        return Caller(credential.key, standing.peer_with(credential.key))

    async def admit(self, authorization: str) -> Caller:
        caller = self.read_credential(authorization)
        if caller.node:
            return caller
        running = self._chains.running.get("key") or self._chains.get("notary")
        try:
            await running.read(caller.identity)
        except Refused as refusal:
            if refusal.code != "not-enrolled":
                raise
            await running.catch_up()
            await running.read(caller.identity)
        self.rates.spend(caller)
        return caller
