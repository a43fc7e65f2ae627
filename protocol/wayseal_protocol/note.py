"""Signed notes, checkpoints and cosignatures, as c2sp.org/signed-note, tlog-checkpoint and tlog-cosignature define."""

import binascii
import re
from base64 import b64decode, b64encode
from hashlib import sha256
from typing import NamedTuple

from wayseal_protocol.errors import Unproved
from wayseal_protocol.keys import Signer, is_signed

LOG = b"\x01"
WITNESS = b"\x04"
MAX_NOTE_BYTES = 16 << 10

_DASH = "\N{EM DASH} ".encode()
_SIGNATURE_LINE = re.compile(re.escape(_DASH) + rb"([^ +\n]+) ([A-Za-z0-9+/=]+)\n")
_CHECKPOINT = re.compile(rb"([!-~]+)\n(0|[1-9][0-9]{0,18})\n([A-Za-z0-9+/]{43}=)\n")


def from_base64(text: bytes) -> bytes:
    """Decode the one spelling that base64 has for some bytes, so that no character of a proof can change unseen."""
    try:
        data = b64decode(text, validate=True)
    except binascii.Error as error:
        raise Unproved("bad-note", f"bad base64: {error}") from None
    if b64encode(data) != text:
        raise Unproved("bad-note", "bad base64: stray bits in its last character")
    return data


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes

    def text(self) -> bytes:
        return b"%b\n%d\n%b\n" % (self.origin.encode(), self.size, b64encode(self.root))


class SignatureLine(NamedTuple):
    name: bytes
    key_id: bytes
    signature: bytes

    @classmethod
    def parse(cls, line: bytes) -> "SignatureLine":
        if not (match := _SIGNATURE_LINE.fullmatch(line)):
            raise Unproved("bad-note", "a signature line of the checkpoint is malformed")
        data = from_base64(match[2])
        return cls(match[1], data[:4], data[4:])

    @property
    def time_s(self) -> int:
        """When a witness says that it signed."""
        return int.from_bytes(self.signature[:8])


def split_note(note: bytes) -> tuple[Checkpoint, bytes, list[bytes]]:
    """A note's checkpoint, signed text and signature lines. Nothing is verified yet."""
    text, _, signatures = note.rpartition(b"\n\n")
    text += b"\n"
    if len(note) > MAX_NOTE_BYTES or not (match := _CHECKPOINT.fullmatch(text)):
        raise Unproved("bad-note", "the checkpoint is not three lines of origin, size and root, then signatures")
    return Checkpoint(match[1].decode(), int(match[2]), from_base64(match[3])), text, signatures.splitlines(True)


def join_note(text: bytes, lines: list[bytes]) -> bytes:
    return b"".join((text, b"\n", *lines))


def _cosigned(text: bytes, time_s: int) -> bytes:
    return b"cosignature/v1\ntime %d\n%b" % (time_s, text)


class NoteKey:
    """A named Ed25519 key that signs notes, as a `LOG` or as a `WITNESS`."""

    def __init__(self, name: str, kind: bytes, public_key: bytes) -> None:
        self.name = name.encode()
        self.kind = kind
        self.public_key = public_key
        self.id = sha256(self.name + b"\n" + kind + public_key[1:]).digest()[:4]

    def vkey(self) -> str:
        return f"{self.name.decode()}+{self.id.hex()}+{b64encode(self.kind + self.public_key[1:]).decode()}"

    def sign(self, signer: Signer, text: bytes, time_s: int) -> bytes:
        """The signature line for `text`. Only a witness's states the time."""
        if self.kind == WITNESS:
            signature = time_s.to_bytes(8) + signer.sign(_cosigned(text, time_s))
        else:
            signature = signer.sign(text)
        return b"%b%b %b\n" % (_DASH, self.name, b64encode(self.id + signature))

    def check(self, text: bytes, line: SignatureLine) -> None:
        if self.kind == WITNESS:
            holds = not line.time_s >> 63 and is_signed(
                self.public_key, _cosigned(text, line.time_s), line.signature[8:]
            )
        else:
            holds = is_signed(self.public_key, text, line.signature)
        if not holds:
            raise Unproved("bad-note", f"the checkpoint's signature by {self.name.decode()} is wrong")
