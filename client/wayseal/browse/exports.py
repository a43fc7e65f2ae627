"""Bundles that are exported in the background, and kept in files with no name until they are taken."""

import asyncio
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from wayseal.bundle.listing import Status
from wayseal.bundles import Bundles
from wayseal_protocol.errors import Refused, WaysealError

_KEPT = 8


@dataclass(frozen=True)
class Asked:
    order: str | None = None
    accident: str | None = None
    vehicle: str | None = None
    kind: str | None = None
    since: datetime | None = None
    until: datetime | None = None


@dataclass
class Export:
    number: int
    asked: Asked
    begun: datetime
    done: float = 0.0
    """From 0 to 1."""
    file: BinaryIO | None = None
    counts: dict[Status, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    failure: str = ""

    @property
    def name(self) -> str:
        subject = "accident" if self.asked.accident else "order" if self.asked.order else "window"
        id = (self.asked.accident or self.asked.order or "")[:8]
        return "-".join(filter(None, (subject, id, f"{self.begun:%Y%m%dT%H%M%SZ}.zip")))


class Exports:
    def __init__(self, bundles: Bundles) -> None:
        self._bundles = bundles
        self._running: asyncio.Task[None] | None = None
        self.kept: list[Export] = []
        """Newest first."""

    async def _run(self, export: Export) -> None:
        def progress(stage: str, done: int, total: int) -> None:
            export.done = done / max(1, total)

        asked = export.asked
        try:
            with TemporaryDirectory(prefix="wayseal-") as folder:
                findings = await self._bundles.export(
                    path := Path(folder, "bundle.zip"),
                    order=asked.order,
                    accident=asked.accident,
                    vehicle=asked.vehicle,
                    kinds=asked.kind or (),
                    since=asked.since,
                    until=asked.until,
                    progress=progress,
                )
                export.counts, export.warnings, export.file = findings.counts(), findings.warnings(), path.open("rb")
        except (WaysealError, OSError) as error:
            export.failure = str(error)

    def begin(self, asked: Asked) -> Export:
        if self._running and not self._running.done():
            raise Refused("busy", "another bundle is being exported; wait for it to end")
        export = Export(self.kept[0].number + 1 if self.kept else 1, asked, datetime.now(UTC))
        self.kept.insert(0, export)
        if len(self.kept) > _KEPT and (oldest := self.kept.pop().file):
            oldest.close()
        self._running = asyncio.create_task(self._run(export))
        return export

    async def close(self) -> None:
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])
        for export in self.kept:
            if export.file:
                export.file.close()
