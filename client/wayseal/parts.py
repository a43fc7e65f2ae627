"""The machinery of one client, which its groups of methods share."""

from wayseal.keychain import Keychain
from wayseal.ledger import Ledger
from wayseal.profile import Profile
from wayseal.reader import Reader
from wayseal.register import Register
from wayseal.search import Search
from wayseal.transfers import Transfers
from wayseal_protocol.resets import hush_resets


class Parts:
    def __init__(self, profile: Profile, timeout_s: float) -> None:
        hush_resets()
        self.profile = profile
        self.ledger = Ledger(profile, timeout_s)
        self.transfers = Transfers(self.ledger)
        self.register = Register(self.ledger, self.transfers)
        self.keychain = Keychain(self.register)
        self.reader = Reader(self.ledger, self.transfers, self.keychain)
        self.search = Search(self.ledger, self.reader)
