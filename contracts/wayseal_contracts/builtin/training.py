"""Records of split learning."""

from wayseal_contracts.abi import Contract

contract = Contract("training")
