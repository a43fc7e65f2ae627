"""Calls to a running node from its own machine, with the token and the certificate in its folder."""

from hashlib import sha256
from pathlib import Path
from ssl import PEM_cert_to_DER_cert

import aiohttp

from wayseal_node.home import Home
from wayseal_protocol.api import FAILURE_HEADER, Failure
from wayseal_protocol.errors import Unavailable

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


async def ask_node(path: Path, method: str, route: str, **query: str) -> bytes:
    home = Home(path)
    host, _, port = home.config().listen.rpartition(":")
    try:
        pin = aiohttp.Fingerprint(sha256(PEM_cert_to_DER_cert(home.certificate_file.read_text())).digest())
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(connect=10)) as session,
            session.request(
                method,
                f"https://{_ANY_ADDRESS.get(host, host)}:{port}{route}",
                params=query,
                ssl=pin,
                headers={"Authorization": f"Bearer {home.token('operator')}"},
            ) as response,
        ):
            if response.status != 200:
                raise Failure.from_header(response.headers.get(FAILURE_HEADER), response.status).error()
            return await response.read()
    except (FileNotFoundError, aiohttp.ClientError, TimeoutError):
        raise Unavailable("not-running", f"the node in {home.path} does not answer at {host}:{port}") from None
