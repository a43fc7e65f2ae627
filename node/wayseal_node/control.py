"""Calls to a running node from its own machine, with the token and the certificate in its folder."""

from hashlib import sha256
from pathlib import Path
from ssl import PEM_cert_to_DER_cert
from urllib.parse import urlencode

import aiohttp

from wayseal_node.home import Home
from wayseal_protocol.api import FAILURE_HEADER, Failure
from wayseal_protocol.errors import Refused, Unavailable

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
_QUERY_S = 30
"""A backup or a scrub may take any time."""


def _pin(file: Path) -> aiohttp.Fingerprint:
    try:
        return aiohttp.Fingerprint(sha256(PEM_cert_to_DER_cert(file.read_text())).digest())
    except ValueError:
        raise Refused("no-certificate", f"{file} is damaged; the node writes it again when it starts") from None


async def ask_node(path: Path, method: str, route: str, **query: str) -> bytes:
    home = Home(path)
    host, _, port = home.config().listen.rpartition(":")
    url = f"https://{_ANY_ADDRESS.get(host, host)}:{port}{route}?{urlencode(query, errors='surrogateescape')}"
    try:
        pin = _pin(home.certificate_file)
        async with (
            aiohttp.ClientSession(
                timeout=aiohttp.ClientTimeout(_QUERY_S if method == "GET" else None, connect=10)
            ) as session,
            session.request(
                method,
                url,
                ssl=pin,
                headers={"Authorization": f"Bearer {home.token('operator')}"},
            ) as response,
        ):
            if response.status != 200:
                raise Failure.from_header(response.headers.get(FAILURE_HEADER), response.status).error()
            return await response.read()
    except (FileNotFoundError, aiohttp.ClientError, TimeoutError):
        raise Unavailable("not-running", f"the node in {home.path} does not answer at {host}:{port}") from None
