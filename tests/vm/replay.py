"""Runs the contracts on standard input, and prints all that a replica would record of each."""

import json
import sys

from wayseal_contracts.builtin import hosting
from wayseal_contracts.testing import Refused, Sandbox


def replay(source, sink):
    sandbox = Sandbox(200_000)
    sandbox.deploy(sink, "sink")
    call, results = sandbox.context("platform"), []
    try:
        sandbox.deploy(source)
        program = hosting.require_program(sandbox.state, "contract")
        for name in program.entries:
            results.append(hosting.run(call, sandbox.gas, "contract", program, name, b"\x90").hex())
    except Refused as refusal:
        results += [refusal.code, refusal.message]
    return [results, call.gas, [event.data.hex() for event in call.events], sandbox.digest()]


if __name__ == "__main__":
    sink, *sources = json.load(sys.stdin)
    json.dump([sys.version_info[:2], [replay(source, sink) for source in sources]], sys.stdout)
