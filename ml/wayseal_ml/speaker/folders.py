"""Folders of clips, as people keep them."""

from pathlib import Path

from wayseal.files import StrPath
from wayseal_protocol.errors import Refused

_SUFFIXES = ".wav .wave .flac .mp3 .m4a .mp4 .aac .opus .ogg .oga .webm .mka .aif .aiff .caf .amr .3gp .wma .au"


def _is_hidden(path: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def clips_in(folder: StrPath) -> list[Path]:
    """At any depth. Notes and hidden files are passed over."""
    if not (folder := Path(folder)).is_dir():
        raise Refused("bad-path", f"{folder} is not a folder")
    found = (path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES.split() and path.is_file())
    return sorted(path for path in found if not _is_hidden(path.relative_to(folder)))


def speakers_in(folder: StrPath) -> dict[str, list[Path]]:
    """One folder a speaker, named as the speaker is."""
    speakers: dict[str, list[Path]] = {}
    for clip in clips_in(folder):
        if clip.parent == Path(folder):
            raise Refused("bad-folder", f"{clip} is in no speaker's folder: {folder} must hold one folder a speaker")
        speakers.setdefault(clip.relative_to(folder).parts[0], []).append(clip)
    for each in Path(folder).iterdir():
        if each.is_dir() and each.name not in speakers and not _is_hidden(Path(each.name)):
            raise Refused("bad-folder", f"{each} has no audio files, such as .wav, .flac, .mp3, .m4a or .opus")
    if not speakers:
        raise Refused("bad-folder", f"{folder} has no speakers: it must hold one folder of clips a speaker")
    return speakers
