"""A vehicle's enrolled users, and the decision on who gave a command."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Literal, Self

from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from wayseal.files import StrPath
from wayseal_ml import model_file
from wayseal_ml.speaker import audio, ge2e, speech, stored
from wayseal_ml.speaker.audio import Sound
from wayseal_ml.speaker.background import shipped
from wayseal_ml.speaker.conditions import narrowed
from wayseal_ml.speaker.encoder import WEIGHTS_SHA256, Encoder
from wayseal_ml.speaker.enrolment import enrol, user_name
from wayseal_ml.speaker.folders import speakers_in
from wayseal_ml.speaker.replay import History, trace
from wayseal_ml.speaker.scoring import Scorer
from wayseal_ml.speaker.stored import MAX_USERS, About, Users
from wayseal_ml.speaker.thresholds import calibrate, seems_synthetic, threshold_for
from wayseal_ml.speaker.voiceprint import CONDITIONS, Condition, Take
from wayseal_protocol.errors import Refused

Refusal = speech.Unusable | Literal["synthetic", "unknown", "replay", "unreadable"]

MAX_COMMAND_S = 60

_THREAD_POOLS = ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """The matrices are small: more threads gain nothing, and cost much on a busy computer."""
    with _THREAD_POOLS.limit(limits=1):
        yield


@dataclass(frozen=True)
class Decision:
    speaker: str | None
    """None if the command is refused."""
    refusal: Refusal | None
    best: str | None = None
    """The likeliest user, even if the command is refused. It and the rest are None for a clip with no speech."""
    score: float | None = None
    threshold: float | None = None
    condition: Condition | None = None


def _takes(users: Users, condition: Condition) -> list[list[Take]]:
    return [[clip[condition] for clip in user.clips] for user in users.values()]


def _parts_sha256() -> tuple[str, str, str]:
    return WEIGHTS_SHA256, ge2e.shipped().sha256, shipped().sha256


def _calibrated(users: Users) -> About:
    background = shipped()
    # In noise, users and strangers overlap more, and it is the users who must repeat themselves.
    thresholds = {
        each: calibrate(_takes(users, each), background.populations[each], may_lower=each != "noisy")
        for each in CONDITIONS
    }
    return About({name: user.about for name, user in users.items()}, thresholds, *_parts_sha256())


class Speakers:
    """It never changes: `adding` and `without` return another. Threads can share one.

    `encoder` is a folder with Whisper tiny's `model.safetensors`. Without it, that comes from the Hugging Face hub.
    """

    def __init__(self, users: Users, about: About, encoder: Encoder, digest: str | None = None) -> None:
        self._users, self.about, self._encoder = users, about, encoder
        self.sha256 = digest or sha256(model_file.encode(about, stored.arrays_of(users))).hexdigest()
        """Of its file. Evidence names the model by it."""
        self._is_narrow = 2 * sum(user.is_narrow for user in about.users.values()) > len(users)
        self._populations = shipped().populations
        self._scorers = {each: Scorer(_takes(users, each), self._populations[each]) for each in CONDITIONS}

    @classmethod
    def enroll(cls, clips: StrPath | Mapping[str, Iterable[Sound]], *, encoder: StrPath | None = None) -> Self:
        """From a folder that has one folder a user, or from each user's clips by name."""
        by_user = clips if isinstance(clips, Mapping) else speakers_in(clips)
        return cls._joined({}, by_user, Encoder(shipped().mel, encoder))

    @classmethod
    @one_thread()
    def _joined(cls, users: Users, clips: Mapping[str, Iterable[Sound]], encoder: Encoder) -> Self:
        names = [*users, *map(user_name, clips)]
        if not 1 <= len(names) <= MAX_USERS:
            raise Refused("bad-users", f"a model has 1 to {MAX_USERS} users, and this would have {len(names)}")
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise Refused("exists", f"{twice} is already enrolled; remove that user first")
        added = {user_name(user): enrol(user, sounds, encoder) for user, sounds in clips.items()}
        everyone = dict(sorted({**users, **added}.items()))
        return cls(everyone, _calibrated(everyone), encoder)

    @classmethod
    @one_thread()
    def load(cls, path: StrPath, *, encoder: StrPath | None = None) -> Self:
        found = model_file.load(path, About)
        if (found.about.whisper_sha256, found.about.ge2e_sha256, found.about.background_sha256) != _parts_sha256():
            raise Refused("bad-model", f"{path} was made with another encoder or background: enrol its users again")
        return cls(stored.users_of(found, str(path)), found.about, Encoder(shipped().mel, encoder), found.sha256)

    def save(self, path: StrPath) -> None:
        """The file holds voiceprints, and only its owner can read it."""
        model_file.save(Path(path), self.about, stored.arrays_of(self._users))

    @property
    def users(self) -> Sequence[str]:
        return [*self._users]

    def adding(self, user: str, clips: Iterable[Sound]) -> Self:
        return self._joined(self._users, {user: clips}, self._encoder)

    def without(self, user: str) -> Self:
        """The same model as if that user had never been enrolled."""
        if (user := user_name(user)) not in self._users:
            raise Refused("not-found", f"{user} is not enrolled; the users are {', '.join(self._users)}")
        return self._joined({name: clips for name, clips in self._users.items() if name != user}, {}, self._encoder)

    def _decide(self, heard: speech.Speech, condition: Condition) -> Decision:
        [pieces] = self._encoder.pieces([heard])
        scores = self._scorers[condition].scores([pieces])[0]
        best, score = self.users[int(scores.argmax())], round(float(scores.max()), 4)
        threshold = round(threshold_for(self.about.thresholds[condition], pieces.frames), 4)
        refusal: Refusal | None = "unknown" if score < threshold else None
        if seems_synthetic(pieces, [clip[condition] for clip in self._users[best].clips], self._populations[condition]):
            refusal = "synthetic"
        return Decision(None if refusal else best, refusal, best, score, threshold, condition)

    @one_thread()
    def identify(self, sound: Sound, history: History | None = None) -> Decision:
        """With a `history`, a replay of a command in it is refused, and an admitted command is added to it."""
        if isinstance(heard := speech.examine(samples := audio.samples_of(sound, MAX_COMMAND_S)), str):
            return Decision(None, heard)
        if self._is_narrow:
            decision = self._decide(speech.find(samples := narrowed(samples)), "narrow")
        else:
            decision = self._decide(heard, "narrow" if heard.is_narrow else "clear")
        # Noise lowers every score until it is taken out, so a command that has passed needs no second look.
        if decision.refusal == "unknown" and heard.noise_db > self._users[decision.best or ""].about.noisy_db:
            decision = self._decide(speech.find(samples, in_noise=True), "noisy")
        if history and decision.best:
            if history.has(decision.best, traced := trace(heard)):
                return replace(decision, speaker=None, refusal="replay")
            if decision.speaker:
                history.remember(decision.speaker, traced)
        return decision
