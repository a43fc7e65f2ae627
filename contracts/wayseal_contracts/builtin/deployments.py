"""The deployments contract."""

from wayseal_contracts.abi import Contract

contract = Contract("deployments")
