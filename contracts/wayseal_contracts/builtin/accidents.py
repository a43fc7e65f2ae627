"""The accidents contract."""

from wayseal_contracts.abi import Contract

contract = Contract("accidents")
