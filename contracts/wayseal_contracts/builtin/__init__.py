"""The built-in contracts: ordinary, trusted Python."""

from wayseal_contracts.abi import Contract
from wayseal_contracts.builtin import (
    access,
    accidents,
    deployments,
    evidence,
    exports,
    fleet,
    governance,
    imports,
    members,
    nodes,
    orders,
    payloads,
    retention,
    topics,
    training,
)

_MODULES = (
    access,
    accidents,
    deployments,
    evidence,
    exports,
    fleet,
    governance,
    imports,
    members,
    nodes,
    orders,
    payloads,
    retention,
    topics,
    training,
)
BUILT_IN: dict[str, Contract] = {module.contract.name: module.contract for module in _MODULES}
