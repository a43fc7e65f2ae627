"""Every attack fails against the product, and succeeds once its defence is turned off."""

import asyncio

import psutil
import pytest

from wayseal_lab.attacks import lies
from wayseal_lab.attacks.run import choose, run_attacks
from wayseal_lab.attacks.verdict import Attack, NotLaunched, Verdict

DETECTED = {
    "backdated-record",
    "withheld-record",
    "clock-held-back",
    "deaf-leader",
    "two-histories",
    "edited-database",
    "rolled-back-database",
}
NAMES = [attack.name for attack in choose()]


def test_every_attack_is_rejected_or_detected(cli):
    outcomes = {each["name"]: each["outcome"] for each in cli("attack", "run")["attacks"]}
    assert len(outcomes) >= 20
    assert outcomes == {name: "detected" if name in DETECTED else "rejected" for name in NAMES}


@pytest.fixture(scope="module")
def undefended():
    return {each.name: each for each in asyncio.run(run_attacks(choose(), undefended=True))}


@pytest.mark.parametrize("name", NAMES)
def test_without_its_defence_the_attack_succeeds(undefended, name):
    assert undefended[name].outcome == "succeeded", undefended[name].evidence


def test_what_the_design_does_not_promise_succeeds_under_its_own_flag_and_fails_the_command(cli):
    beyond = [each["name"] for each in cli("attack", "list")["attacks"] if each["beyond"]]
    assert beyond == ["two-liars", "kept-keys"]
    assert "--beyond" in cli("attack", "run", *beyond, fails=True)["error"]["message"]
    played = cli("attack", "run", "--beyond", *beyond, fails=True)["attacks"]
    assert [each["outcome"] for each in played] == ["succeeded"] * 2


def test_an_unknown_name_is_refused(cli):
    assert cli("attack", "run", "127.0.0.1:80", fails=True)["error"]["code"] == "unknown-attack"


async def test_a_lie_that_was_never_told_is_an_error_and_leaves_no_node_running():
    pids = []

    async def idle_liar(arena):
        pids.extend(node.pid for node in arena.cluster.nodes)
        await arena.lie(lies.alter_payloads)
        arena.require_lie()
        return Verdict("rejected", "nothing happened")

    with pytest.raises(NotLaunched, match="idle-liar could not be played: node-4 had no occasion to lie"):
        await run_attacks([Attack(idle_liar, None, alone=False)])
    assert pids and not any(map(psutil.pid_exists, pids))
