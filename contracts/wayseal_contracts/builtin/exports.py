"""The exports contract."""

from wayseal_contracts.abi import Contract

contract = Contract("exports")
