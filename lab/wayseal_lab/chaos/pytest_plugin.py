"""The `wayseal_chaos` fixture, with which an application's own tests get a cluster and can break it.

Name this module in `pytest_plugins`. It needs no plugin for async tests, and gets on with any.
"""

import asyncio
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import pytest

from wayseal_lab.chaos.aftermath import settle, stop_and_audit
from wayseal_lab.chaos.checks import check_nodes
from wayseal_lab.chaos.faults import AnyFault
from wayseal_lab.chaos.history import History
from wayseal_lab.chaos.injector import Chaos, Injected
from wayseal_lab.cluster import DEFAULT_NODES, DEFAULT_VEHICLES, Cluster

T = TypeVar("T")


class BlockingChaos:
    """`Chaos` for tests, plain or async. Each call blocks until it is done."""

    def __init__(self, path: Path, nodes: int, vehicles: int) -> None:
        self._thread, self._runner = ThreadPoolExecutor(1), asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.cluster = self._run(Cluster.up(path, nodes, vehicles, launcher=True))
        self._chaos = Chaos(self.cluster)

    def _run(self, call: Coroutine[Any, Any, T]) -> T:
        return self._thread.submit(self._runner.run, call).result()

    def profile(self, name: str) -> Path:
        return self.cluster.profile(name)

    def open_order(self, *vehicles: str) -> str:
        return self._run(self.cluster.open_order(*vehicles))

    def leader(self) -> str:
        return self._chaos.leader()

    def inject(self, fault: AnyFault) -> Injected:
        return self._run(self._chaos.inject(fault))

    def heal(self, injected: Injected | None = None) -> None:
        self._run(self._chaos.heal(injected))

    @contextmanager
    def during(self, fault: AnyFault) -> Iterator[Injected]:
        injected = self.inject(fault)
        try:
            yield injected
        finally:
            self.heal(injected)

    def finish(self) -> list[str]:
        """Heal, stop and audit the cluster. Returns what was found wrong."""
        history = History()
        try:
            self._run(stop_and_audit(self._chaos, history, 0, self._run(settle(self._chaos, history))))
        finally:
            self._run(self.cluster.down(kill=True))
            self._thread.submit(self._runner.close)
            self._thread.shutdown()
        return [f"{each.rule}: {each.detail}" for each in check_nodes(history)]


@pytest.fixture
def wayseal_nodes() -> int:
    """Override or parametrize this for a cluster of another size."""
    return DEFAULT_NODES


@pytest.fixture
def wayseal_vehicles() -> int:
    return DEFAULT_VEHICLES


@pytest.fixture
def wayseal_chaos(
    tmp_path_factory: pytest.TempPathFactory, wayseal_nodes: int, wayseal_vehicles: int
) -> Iterator[BlockingChaos]:
    """A cluster of this test's own. Afterwards it is healed and audited, and the test errs if it is not sound."""
    chaos = BlockingChaos(tmp_path_factory.mktemp("wayseal"), wayseal_nodes, wayseal_vehicles)
    yield chaos
    if findings := chaos.finish():
        pytest.fail("\n".join(findings))
