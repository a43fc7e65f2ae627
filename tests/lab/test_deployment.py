"""The deployment page, followed as written."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATH = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
ORGANISATIONS = {"haulier": "platform", "shipper": "enterprise", "authority": "regulator"}


def shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True)


class Host:
    """Its only link is a cable to the test's own switch, which has no other."""

    def __init__(self, stack, switch, folder, number, organisation):
        self.namespace, self.home, self.cable = f"{switch}-{number}", folder / organisation, f"cable{number}"
        self.home.mkdir()
        address, self._switch = f"192.0.2.{number}", switch
        settings = {
            "ORG": organisation,
            "ROLE": ORGANISATIONS[organisation],
            "HOST": address,
            "POST": str(folder / "post"),
        }
        self._environment = os.environ | PATH | settings
        ip("netns", "add", self.namespace)
        stack.callback(ip, "netns", "delete", self.namespace)
        ip("-n", switch, "link", "add", self.cable, "type", "veth", "peer", "name", "eth0", "netns", self.namespace)
        ip("-n", switch, "link", "set", self.cable, "master", "switch", "up")
        ip("-n", self.namespace, "address", "add", f"{address}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            ip("-n", self.namespace, "link", "set", link, "up")

    def start(self, script, **options):
        command = ["ip", "netns", "exec", self.namespace, "bash", "-euc", script]
        return subprocess.Popen(command, cwd=self.home, env=self._environment, text=True, **options)

    def run(self, script):
        with self.start(script, stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
        assert process.returncode == 0, script
        return output.strip()

    def ready(self):
        self.run("until wayseal node status node; do sleep 0.1; done")
        return json.loads(self.run("wayseal node status node --json || true"))["chains"]

    def set_cable(self, state):
        ip("-n", self._switch, "link", "set", self.cable, state)


@pytest.fixture
def hosts(tmp_path):
    switch = f"wayseal-{os.getpid()}"
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", switch], capture_output=True).returncode:
        pytest.skip("network namespaces need root and iproute2")
    with ExitStack() as stack:
        stack.callback(ip, "netns", "delete", switch)
        ip("-n", switch, "link", "add", "switch", "up", "type", "bridge")
        (tmp_path / "post").mkdir()
        yield [Host(stack, switch, tmp_path, number, name) for number, name in enumerate(ORGANISATIONS, 1)], stack


def test_three_organisations_found_a_network_on_three_hosts_and_outlive_a_cut_cable(hosts):
    hosts, stack = hosts
    keys, draft, sign, install, enrol = shell_blocks("docs/deployment.md")
    for script, where in ((keys, hosts), (draft, hosts[:1]), (sign, hosts), (install, hosts)):
        for host in where:
            host.run(script)
    unit = re.search(r"ExecStart=/opt/wayseal/bin/(.*)", (ROOT / "examples" / "wayseal.service").read_text())[1]
    for host in hosts:
        node = host.start(
            "exec " + unit.replace("/var/lib/wayseal", shlex.quote(str(host.home))), stderr=subprocess.DEVNULL
        )
        stack.callback(lambda node=node: node.terminate() or node.wait())
    for host in hosts:
        host.ready()
        host.run(enrol)
    haulier, shipper, authority = hosts
    haulier.run(
        "wayseal profile new truck --name truck --genesis $POST/genesis.json; head -c 3000000 /dev/urandom >clip"
    )
    haulier.run("wayseal member enrol truck/card.json --role vehicle --vin TEST0000000000001 --plate T1 --as member")
    order = shipper.run("wayseal order request --as member")
    haulier.run(f"wayseal order accept {order} --vehicle truck --as member")
    while authority.ready()["notary"]["role"] != "leader":
        for host in (haulier, shipper):
            host.run("wayseal node step-down node --to authority-1 || true")
    authority.set_cable("down")
    record = haulier.run(f"wayseal submit clip --order {order} --as truck")
    shipper.run(f"wayseal fetch {record} -o clip --as member")
    assert (shipper.home / "clip").read_bytes() == (haulier.home / "clip").read_bytes()
    authority.set_cable("up")
    height = haulier.ready()["notary"]["height"]
    assert authority.ready()["notary"]["height"] >= height
