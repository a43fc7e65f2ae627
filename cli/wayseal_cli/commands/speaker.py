"""`wayseal speaker`"""

import os
import signal
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wayseal_cli import speaker_text
from wayseal_cli.invocation import command, group, interruptible, profile, time_option
from wayseal_cli.output import Result, table, when
from wayseal_protocol.errors import Refused

if TYPE_CHECKING:
    from wayseal_ml.speaker import Speakers

app = group("Enrol users and decide who gave a voice command.")

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="The file that `enroll` wrote.")]
User = Annotated[str, typer.Argument(metavar="NAME", help="The user.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="One folder of clips a speaker.")]
Synthetic = Annotated[
    list[Path] | None, typer.Option(metavar="DIR", help="Clips of one speech generator. May be repeated.")
]


class Split(StrEnum):
    recording = "recording"
    clip = "clip"
    frame = "frame"


def _users(speakers: "Speakers") -> Result:
    clips = {name: user.clips for name, user in speakers.about.users.items()}
    data = {"speakers": speakers.users, "clips": clips, "model_sha256": speakers.sha256}
    return Result(data, [*table(clips.items(), ("USER", "CLIPS")), f"Model {speakers.sha256}"])


def _generators(folders: list[Path] | None) -> dict[str, list[Path]]:
    from wayseal_ml.speaker.folders import clips_in

    found = {folder.resolve().name: clips_in(folder) for folder in folders or ()}
    if len(found) < len(folders or ()) or not all(found.values()):
        raise typer.BadParameter("Each --synthetic folder needs a name of its own, and clips.")
    return found


@command(app, extra="speech")
def enroll(
    folder: Folder, output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The file to write.")]
) -> Result:
    """Make a vehicle's voiceprints and thresholds. They stay in MODEL, and never go to the chain."""
    from wayseal_ml.speaker import Speakers

    (speakers := Speakers.enroll(folder)).save(output)
    return _users(speakers)


@command(app, extra="speech")
def add(
    model: Model, user: User, clips: Annotated[list[Path], typer.Argument(metavar="CLIP...", help="Files or folders.")]
) -> Result:
    """Enrol one more user."""
    from wayseal_ml.speaker import History, Speakers
    from wayseal_ml.speaker.folders import clips_in

    files = [file for each in clips for file in (clips_in(each) if each.is_dir() else [each])]
    with History.beside(model):
        (speakers := Speakers.load(model).adding(user, files)).save(model)
    return _users(speakers)


@command(app, extra="speech")
def remove(model: Model, user: User) -> Result:
    """Erase a user's voiceprint, and the traces of their commands."""
    from wayseal_ml.speaker import History, Speakers

    with History.beside(model) as history:
        speakers = Speakers.load(model).without(user)
        history.keep_only(speakers.users)
        history.save()
        speakers.save(model)
    return _users(speakers)


@command(app, extra="speech")
def users(model: Model) -> Result:
    """List the enrolled users, and show the hash by which evidence names the model."""
    from wayseal_ml.speaker import Speakers

    return _users(Speakers.load(model))


@command(app, extra="speech")
def identify(
    model: Model,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="One command each.")],
    replays: Annotated[bool, typer.Option("--replays", help="Refuse a replay of an earlier FILE.")] = False,
) -> Result:
    """Say who spoke in each file, or why it is refused. Nothing is recorded or remembered."""
    from wayseal_ml.speaker import Decision, History, Speakers

    speakers, history = Speakers.load(model), History() if replays else None
    results, rows, errors = [], [], []
    for file in files:
        try:
            decision, error = speakers.identify(file, history), None
        except (Refused, OSError) as problem:
            decision, error = Decision(None, "unreadable"), str(problem)
            errors.append(error)
        results.append({"file": file, **vars(decision), "error": error})
        rows.append((file, *speaker_text.decision(decision)))
    data = {"results": results, "model_sha256": speakers.sha256}
    return Result(data, table(rows, ("FILE", "SPEAKER", "SCORE")), "; ".join(errors) or None)


@contextmanager
def _input_ended_by_signals() -> Iterator[None]:
    """The decoder swallows an interrupt. Ending its input instead also lets the last command be recorded."""
    numbers = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is not signal.SIG_IGN]
    with Path(os.devnull).open("rb") as nothing:
        before = {n: signal.signal(n, lambda *_: os.dup2(nothing.fileno(), sys.stdin.fileno())) for n in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@command(app, extra="speech")
def listen(
    model: Model,
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="One command each, or - for a stream on standard input.")
    ],
    order: Annotated[str | None, typer.Option("--order", metavar="ORDER", help="Default: the standing order.")] = None,
    words: Annotated[str | None, typer.Option("--command", metavar="TEXT", help="What was said, if known.")] = None,
    at: Annotated[datetime | None, time_option("When the files or the stream began, if not now.")] = None,
    lat: Annotated[float | None, typer.Option(min=-90, max=90, help="Where the vehicle stands.")] = None,
    lon: Annotated[float | None, typer.Option(min=-180, max=180, help="Where the vehicle stands.")] = None,
    track: Annotated[Path | None, typer.Option(metavar="LOG", help="Take each place from this log of fixes.")] = None,
    keep_audio: Annotated[bool, typer.Option("--keep-audio", help="Seal the sound too, not just its hash.")] = False,
    spool: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: `spool` in the profile.")] = None,
    wait: Annotated[float, typer.Option(min=0, metavar="SECONDS", help="At the end, give the sync this long.")] = 10,
) -> None:
    """Decide each command, refuse replays, and record every decision, refusals too."""
    import asyncio

    from wayseal.recorder import Recorder, spool_status
    from wayseal_cli.output import say
    from wayseal_cli.streaming import print_each
    from wayseal_ml.speaker import History, Session, Speakers
    from wayseal_ml.speaker.audio import Sound
    from wayseal_ml.speaker.session import commands_in
    from wayseal_ml.speaker.track import place_at

    if (lat is None) != (lon is None) or (track and lat is not None):
        raise typer.BadParameter("Give both --lat and --lon, or --track.")
    vehicle, errors = profile(), []

    def sounds() -> Iterator[tuple[str, datetime, Sound]]:
        for file in files:
            if str(file) == "-":
                yield from (("-", *each) for each in commands_in(sys.stdin.buffer.raw, at))  # type: ignore[union-attr]
            else:
                yield str(file), at or datetime.now(UTC), file

    async def results(session: Session) -> AsyncIterator[tuple[object, str]]:
        for name, moment, sound in sounds():
            place = place_at(track, moment) if track else (lat, lon)
            heard = session.hear(sound, command=words, at=moment, lat=place[0], lon=place[1])
            errors.append(heard.error)
            data = {"file": name, "time": moment, **vars(heard.decision), "record": heard.record, "error": heard.error}
            yield data, "  ".join((when(moment), name, *speaker_text.decision(heard.decision), heard.record or "held"))

    with History.beside(model) as history:
        speakers = Speakers.load(model)
        with Recorder(vehicle, order, spool=spool) as recorder:
            with _input_ended_by_signals() if Path("-") in files else interruptible():
                session = Session(speakers, recorder, history, keep_audio=keep_audio)
                asyncio.run(print_each("results", results(session), None))
            recorder.close(wait)
    if spool_status(recorder.spool).backlog:
        say("Some records are still in the spool; `wayseal spool sync` sends them.", error=True)
    if any(errors):
        raise Refused("bad-audio", "; ".join(filter(None, errors)))


@command(app, extra="speech")
def evaluate(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="One folder a speaker, or enroll/, test/ and perhaps strangers/.")
    ],
    split: Annotated[list[Split] | None, typer.Option(help="For the paper's tables. Default: all three.")] = None,
    frames: Annotated[int, typer.Option(min=1000, max=50_000, help="The most that a classifier trains on.")] = 8000,
    paper: Annotated[bool, typer.Option(help="Evaluate the paper's method.")] = True,
    default: Annotated[bool, typer.Option(help="Evaluate Wayseal's own.")] = True,
    synthetic: Synthetic = None,
) -> Result:
    """Print the paper's Tables 2 to 4, and the default method's errors in quiet, in noise and under spoofing."""
    from wayseal_ml.speaker.corpus import read_corpus

    corpus, generators, tables, trials = read_corpus(folder), _generators(synthetic), [], None
    if paper:
        from wayseal_ml.speaker.paper import paper_tables

        tables = paper_tables(corpus, [each.value for each in split or Split], frames)
    if default:
        from wayseal_ml.speaker.trials import run_trials

        trials = run_trials(corpus, generators)
    data = {"paper": tables, "default": trials, "one_recording": corpus.one_recording}
    return Result(data, speaker_text.evaluation(tables, trials, corpus.one_recording))


@command(app, extra="speech")
def background(
    folder: Folder,
    synthetic: Synthetic,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")],
) -> Result:
    """Make the parameters that ship with Wayseal, and test the synthetic check on each generator unseen."""
    from wayseal_ml.speaker.training import train

    found = train(folder, _generators(synthetic), output)
    rows = [(each.generator, each.clips, f"{each.equal_error_rate:.1%}") for each in found]
    return Result({"held_out": found}, table(rows, ("HELD OUT", "CLIPS", "EQUAL ERROR RATE")))
