"""Prometheus metrics. `docs/operations.md` lists them."""

from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wayseal_node.server.chains import Chains
from wayseal_node.server.peers import Peers
from wayseal_node.server.running import RunningChain
from wayseal_protocol.errors import WaysealError

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

_CHAIN_GAUGES: dict[str, tuple[str, Callable[[RunningChain], float]]] = {
    "is_leader": ("1 on the leader", lambda each: each.replica.raft.leading is not None),
    "has_leader": ("1 while this node knows a leader", lambda each: each.replica.raft.leader is not None),
    "term": ("The Raft term", lambda each: each.replica.raft.term),
    "height": ("The last block executed", lambda each: each.replica.execution.tip.height),
    "committed_height": ("The last block known to be committed", lambda each: each.replica.raft.log.commit),
    "receipted_height": (
        "The last block with a cosigned checkpoint",
        lambda each: each.replica.cosigning.receipted.height,
    ),
    "leaves": ("The size of the tree", lambda each: each.replica.execution.tip.size),
    "waiting_bytes": ("The weight of transactions that wait for a receipt", lambda each: each.replica.intake.weight),
    "repairing": ("1 while the node may not vote, after damage", lambda each: each.replica.raft.ballot.amnesic),
    "missing_payloads": ("Payloads still to fetch", lambda each: each.backlog.missing),
    "pending_erasures": ("Erasures not yet carried out here", lambda each: each.backlog.erasing),
}


class Metrics(Collector):
    def __init__(self, chains: Chains, peers: Peers) -> None:
        self._chains = chains
        self._peers = peers
        registry = self._registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        self._failures = Counter("wayseal_failures", "Requests refused or failed", ["code"], registry=registry)
        seconds = Histogram("wayseal_request_seconds", "Time to answer", ["kind"], buckets=_SECONDS, registry=registry)
        self._writes, self._reads = seconds.labels("write"), seconds.labels("read")

    def answered(self, is_write: bool, result: object, seconds: float) -> None:
        if isinstance(result, WaysealError):
            self._failures.labels(result.code).inc()
        else:
            (self._writes if is_write else self._reads).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        for name, (about, read) in _CHAIN_GAUGES.items():
            gauge = GaugeMetricFamily(f"wayseal_{name}", about, labels=["chain"])
            for chain, running in self._chains.running.items():
                gauge.add_metric([chain], read(running))
            yield gauge
        peers = GaugeMetricFamily("wayseal_peer_up", "1 while this node has a link to the peer", labels=["peer"])
        for peer, is_up in self._peers.states().items():
            peers.add_metric([peer], is_up)
        yield peers
        alarms = CounterMetricFamily("wayseal_alarms", "Damage, forks and bad messages", labels=["event"])
        for event, count in self._chains.alarms.counts.items():
            alarms.add_metric([event], count)
        yield alarms
        yield GaugeMetricFamily("wayseal_disk_free_bytes", "Room on the node's disk", self._chains.room.free_bytes)

    def render(self) -> bytes:
        return generate_latest(self._registry)
