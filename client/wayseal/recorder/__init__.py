"""The vehicle's recorder: it seals to a local spool at once, and a sync sends the spool when there is a network."""

from wayseal.recorder.folder import SpoolFull
from wayseal.recorder.originals import RecordedFile
from wayseal.recorder.recorder import Recorder
from wayseal.recorder.spool import Backlog, SpoolStatus, default_spool, redirect_held, spool_status
from wayseal.recorder.sync import Delivery

__all__ = [
    "Backlog",
    "Delivery",
    "RecordedFile",
    "Recorder",
    "SpoolFull",
    "SpoolStatus",
    "default_spool",
    "redirect_held",
    "spool_status",
]
