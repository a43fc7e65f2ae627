"""For an admin: all that a majority of organisations decide. That is the charter, contracts and erasures."""

from aiohttp import web

from wayseal_cli.console.visit import Routes, Visit
from wayseal_protocol.amendment import contents

routes = Routes()


@routes.page("proposals")
async def proposals(visit: Visit) -> web.Response:
    client = visit.seat.client
    proposals, charter = await client.governance.proposals(), await client.governance.charter()
    return visit.show(
        "proposals.html",
        proposals=proposals,
        contracts=[each for each in await client.contracts.all() if each.status == "proposed"],
        erasures=await client.retention.proposed(),
        charter=charter,
        contents=contents(charter),
    )


@routes.page("proposals/contracts/{name}/{hash}")
async def review_contract(visit: Visit) -> web.Response:
    name, hash = visit.text("name"), visit.text("hash")
    source = await visit.seat.client.contracts.source(name, hash)
    return visit.show("contract.html", name=name, hash=hash, source=source)


def _approved(visit: Visit, passed: str | None, approvals: int) -> web.Response:
    return visit.done(passed or f"Approved. That makes {approvals}, which is not yet a majority.", "proposals")


@routes.action("proposals/{proposal}/approve")
async def approve_charter(visit: Visit) -> web.Response:
    it = await visit.seat.client.governance.approve(visit.text("proposal"))
    return _approved(visit, "The proposal has passed and is in force." if it.passed else None, len(it.approvals))


@routes.action("proposals/contracts/{name}/{hash}/approve")
async def approve_contract(visit: Visit) -> web.Response:
    it = await visit.seat.client.contracts.approve(visit.text("name"), visit.text("hash"))
    passed = f"Version {it.version} of {it.name} is deployed." if it.status == "deployed" else None
    return _approved(visit, passed, len(it.approvals))


@routes.action("proposals/erasures/{erasure}/approve")
async def approve_erasure(visit: Visit) -> web.Response:
    it = await visit.seat.client.retention.approve_erasure(visit.text("erasure"))
    return _approved(visit, "The erasure has passed." if it.status == "erased" else None, len(it.approvals))
