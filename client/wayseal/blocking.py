"""The client for scripts that have no event loop. It has the same methods, and is safe to share between threads."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Thread

import uvloop

from wayseal.access import Accesses
from wayseal.accidents import BlockingAccidents
from wayseal.bundles import BlockingBundles
from wayseal.client import Client, connect
from wayseal.contracts import BlockingContracts
from wayseal.failover import DEFAULT_TIMEOUT_S
from wayseal.files import StrPath
from wayseal.fleet import BlockingFleet
from wayseal.governance import BlockingGovernance
from wayseal.members import Members
from wayseal.orders import Orders
from wayseal.profile import Profile
from wayseal.retention import BlockingRetention
from wayseal.twin import Twin, blocking, blocking_iterator
from wayseal_protocol.keys import Signer


class BlockingMembers(Twin):
    enrol = blocking(Members.enrol)
    revoke = blocking(Members.revoke)
    get = blocking(Members.get)
    with_role = blocking(Members.with_role)
    me = blocking(Members.me)


class BlockingOrders(Twin):
    request = blocking(Orders.request)
    accept = blocking(Orders.accept)
    assign = blocking(Orders.assign)
    close = blocking(Orders.close)
    get = blocking(Orders.get)
    mine = blocking(Orders.mine)
    assigned = blocking(Orders.assigned)
    standing = blocking(Orders.standing)
    terms = blocking(Orders.terms)


class BlockingAccesses(Twin):
    request = blocking(Accesses.request)
    grant = blocking(Accesses.grant)
    refuse = blocking(Accesses.refuse)
    get = blocking(Accesses.get)
    of_order = blocking(Accesses.of_order)


class BlockingClient(Twin):
    def __init__(self, client: Client, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(client, loop)
        self.profile = client.profile
        self.members = BlockingMembers(client.members, loop)
        self.orders = BlockingOrders(client.orders, loop)
        self.access = BlockingAccesses(client.access, loop)
        self.contracts = BlockingContracts(client.contracts, loop)
        self.accidents = BlockingAccidents(client.accidents, loop)
        self.bundles = BlockingBundles(client.bundles, loop)
        self.fleet = BlockingFleet(client.fleet, loop)
        self.governance = BlockingGovernance(client.governance, loop)
        self.retention = BlockingRetention(client.retention, loop)

    submit = blocking(Client.submit)
    submit_many = blocking(Client.submit_many)
    submit_file = blocking(Client.submit_file)
    fetch = blocking(Client.fetch)
    fetch_file = blocking(Client.fetch_file)
    describe = blocking(Client.describe)
    receipt = blocking(Client.receipt)
    query = blocking_iterator(Client.query)
    subscribe = blocking_iterator(Client.subscribe)
    latest_cursor = blocking(Client.latest_cursor)
    policy = blocking(Client.policy)


@contextmanager
def connect_blocking(
    profile: StrPath | Profile,
    *,
    passphrase: str | None = None,
    signer: Signer | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> Iterator[BlockingClient]:
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event, Client]] = Future()

    async def host() -> None:
        try:
            async with connect(profile, passphrase=passphrase, signer=signer, timeout_s=timeout_s) as client:
                stop = asyncio.Event()
                started.set_result((asyncio.get_running_loop(), stop, client))
                await stop.wait()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = Thread(target=lambda: uvloop.run(host()), name="wayseal", daemon=True)
    thread.start()
    loop, stop, client = started.result()
    try:
        yield BlockingClient(client, loop)
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
