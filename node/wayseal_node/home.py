"""A node's folder: its configuration, the genesis file, its keys, and a folder for each chain."""

import fcntl
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from wayseal_node import config
from wayseal_node.config import Config
from wayseal_node.errors import CannotRun
from wayseal_node.keys import Keyring, NodeKeys
from wayseal_node.store.bucket import MARKER, Bucket, TieredFolder
from wayseal_node.store.chain import Disk
from wayseal_node.store.folder import DiskFolder, make_directory, sync_directory
from wayseal_node.store.pledges import Pledges
from wayseal_protocol import keyfile
from wayseal_protocol.charter import SignedCharter, read_genesis
from wayseal_protocol.errors import Refused
from wayseal_protocol.keys import SEED_BYTES
from wayseal_protocol.limits import MIB
from wayseal_protocol.settings import write_settings
from wayseal_protocol.wire import CHAINS, Chain

_TOKEN = re.compile(rb"[!-~]+")


def write_synced(path: Path, contents: bytes) -> None:
    """Readable only by its owner. It appears whole or not at all: half a key file would keep the node from starting."""
    scratch = path.with_name(f".{path.name}.new")
    try:
        with closing(DiskFolder(path.parent).create(scratch.name)) as file:
            file.write(0, [contents])
            file.sync()
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
    sync_directory(path.parent)


class Home:
    def __init__(self, path: Path) -> None:
        """`path` is the folder or its configuration file."""
        self.config_file = path / config.FILE_NAME if path.is_dir() else path
        self.path = self.config_file.parent
        self.genesis_file = self.path / "genesis.json"
        self.certificate_file = self.path / "certificate.pem"
        self._keys = self.path / "keys"
        if not self.config_file.is_file():
            raise Refused("not-a-node", f"{path} is not a node's folder: there is no {self.config_file}")

    @classmethod
    def create(cls, path: Path, settings: Config, passphrase: str | None = None) -> tuple["Home", NodeKeys]:
        if path.exists() and any(path.iterdir()):
            raise Refused("exists", f"{path} is not empty; a new node needs a folder of its own")
        make_directory(path)
        for chain in CHAINS:
            Pledges.create(DiskFolder(path / chain))
        write_synced(path / config.FILE_NAME, write_settings(settings))
        home = cls(path)
        return home, home.add_keys(passphrase)

    def config(self) -> Config:
        return config.read_config(self.config_file)

    def genesis(self) -> SignedCharter:
        if not self.genesis_file.is_file():
            raise Refused("no-genesis", f"copy the network's genesis file to {self.genesis_file}")
        return read_genesis(self.genesis_file.read_bytes())

    def key_files(self) -> list[Path]:
        return sorted(self._keys.glob("[0-9]" * 4 + ".key"))

    def add_keys(self, passphrase: str | None) -> NodeKeys:
        seed, last = secrets.token_bytes(SEED_BYTES), max((int(path.stem) for path in self.key_files()), default=0)
        write_synced(self._keys / f"{last + 1:04d}.key", keyfile.lock(seed, passphrase))
        return NodeKeys(seed)

    def keyring(self, passphrase: str | None) -> Keyring:
        if not (paths := self.key_files()):
            raise CannotRun("no-keys", f"{self._keys} holds no key file")
        return Keyring([NodeKeys(keyfile.unlock(path.read_bytes(), passphrase, path)) for path in paths])

    def keys_are_locked(self) -> bool:
        return any(keyfile.is_locked(path.read_bytes(), path) for path in self.key_files())

    def destroy_oldest_keys(self, count: int) -> None:
        """Retired keys could still sign a history that a verifier with an old copy of the node set would accept."""
        for path in self.key_files()[:count]:
            path.rename(path.with_suffix(".retired"))
        self.destroy_retired_keys()

    def destroy_retired_keys(self) -> None:
        """Also at each start, in case a crash came half-way."""
        for doomed in list(self._keys.glob("*.retired")):
            with closing(DiskFolder(self._keys).open(doomed.name)) as file:
                file.write(0, [bytes(file.size())])
                file.sync()
            DiskFolder(self._keys).remove(doomed.name)

    def token(self, name: str, *, create: bool = False) -> str:
        path = self.path / f"{name}.token"
        token = path.read_bytes().strip() if path.exists() else b""
        if not _TOKEN.fullmatch(token):
            if not create:
                raise Refused("no-token", f"{path} is missing or damaged; the node writes a new one when it starts")
            write_synced(path, token := secrets.token_hex(32).encode())
        return token.decode()

    def require_outside(self, path: Path, what: str) -> None:
        if path.resolve().is_relative_to(self.path.resolve()):
            raise Refused("bad-path", f"keep {what} outside the node's folder: erasure does not reach it")

    def has_run(self, chain: Chain) -> bool:
        return (self.path / chain / "journal").exists()

    def disk(self, chain: Chain, *, read_only: bool = False) -> Disk:
        settings, disk = self.config(), Disk.at(self.path / chain, read_only=read_only)
        disk = disk._replace(segment_bytes=settings.segment_mib * MIB)
        local = {part: DiskFolder(self.path / chain / part, read_only=read_only) for part in ("journal", "payloads")}
        if settings.s3 is None:
            if any(next(folder.path.glob(f"*{MARKER}"), None) for folder in local.values()):
                raise CannotRun("no-bucket", f"some files are in an S3 store, but {self.config_file} has no [s3] table")
            return disk
        prefix = f"{self.genesis().id}/{settings.name}/{chain}"
        journal, payloads = (
            TieredFolder(folder, Bucket(settings.s3, f"{prefix}/{part}")) for part, folder in local.items()
        )
        return disk._replace(journal=journal, payloads=payloads)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep every other process out of the folder."""
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Refused("node-running", f"a node is running in {self.path}; stop it first") from None
            yield
        finally:
            os.close(descriptor)
