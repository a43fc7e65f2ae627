"""Who gave a voice command, and whether it was a real voice."""

from wayseal_ml.speaker.model import Decision, Speakers
from wayseal_ml.speaker.replay import History
from wayseal_ml.speaker.session import Heard, Session

__all__ = ["Decision", "Heard", "History", "Session", "Speakers"]
