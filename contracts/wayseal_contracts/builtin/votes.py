"""Approval by a majority of organisations, each through its admin."""

from wayseal_contracts.builtin import nodes
from wayseal_contracts.call import Call


def add_approval(call: Call, approvals: tuple[str, ...]) -> tuple[tuple[str, ...], bool]:
    """Add the signer's organisation. Returns the approvals that still count, and whether they are a majority."""
    call.signer.require_role("vote for an organisation", "admin")
    charter = nodes.current_era(call.state, call.block).charter
    standing = tuple(sorted(name for name in {*approvals, call.signer.organisation} if charter.organisation(name)))
    return standing, len(standing) >= charter.majority()
