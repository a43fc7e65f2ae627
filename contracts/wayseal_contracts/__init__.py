"""Contracts: the VM for members' own, the built-in ones, and the names that a member's contract imports."""

from wayseal_contracts.authoring import (
    Map,
    Var,
    call_contract,
    context,
    emit,
    export,
    migration,
    sha256,
    verify_signature,
    view,
)

__all__ = [
    "Map",
    "Var",
    "call_contract",
    "context",
    "emit",
    "export",
    "migration",
    "sha256",
    "verify_signature",
    "view",
]
