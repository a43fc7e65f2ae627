"""The fleet contract."""

from wayseal_contracts.abi import Contract

contract = Contract("fleet")
