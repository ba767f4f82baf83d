"""CURVE key files, and the rule that nothing leaves the machine without them.

An agent's or a simulator's file has the lines `public`, `secret` and `server`, each with a key in
Z85. A master's has `public` and `secret`, and `agent NAME KEY [PATTERN]` or `simulator NAME KEY`
for each that may connect.
"""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import zmq
from zmq.utils import z85

from cosimbridge import limits
from cosimbridge.errors import UsageError
from cosimbridge.files import replacing, replacing_in
from cosimbridge.links.address import is_local
from cosimbridge.nodes import Pattern

KeyPath = str | os.PathLike[str]

MASTER_FILE = "master.key"
ROLES = ("agent", "simulator")


@dataclass(frozen=True)
class ClientKey:
    """What an agent or a simulator connects with."""

    path: Path
    public: str
    secret: str = field(repr=False)
    server: str

    def apply(self, socket: zmq.Socket[bytes]) -> None:
        socket.curve_publickey = self.public.encode()
        socket.curve_secretkey = self.secret.encode()
        socket.curve_serverkey = self.server.encode()


@dataclass(frozen=True)
class Holder:
    """Someone whose key the master knows."""

    role: str
    name: str
    #: The nodes that an agent's key is held to. None for all.
    nodes: Pattern | None = None


@dataclass(frozen=True)
class MasterKeys:
    """A master's own key pair, and whom it admits."""

    public: str
    secret: str = field(repr=False)
    #: By public key.
    holders: dict[str, Holder]

    def apply(self, socket: zmq.Socket[bytes]) -> None:
        socket.curve_secretkey = self.secret.encode()
        socket.curve_server = True

    def find(self, public: bytes, role: str) -> Holder | None:
        """Takes the 32 bytes that a handshake has proved."""
        holder = self.holders.get(z85.encode(public).decode())
        return holder if holder and holder.role == role else None


def key_to_connect(address: str, key: KeyPath | None, insecure: bool) -> ClientKey | None:
    """The key for a checked address: `key`, or over TCP that in COSIM_KEY."""
    if key is None and not address.startswith("ipc://"):
        key = os.environ.get("COSIM_KEY")
    if key:
        return read_client_key(Path(key))
    if not is_local(address) and not allows_insecure(insecure):
        raise UsageError(
            f"{address} is beyond loopback (this machine), so it needs a key: "
            "make one with `cosim keys`, and "
            "name its file with --key, key= or COSIM_KEY. On a network that you trust, "
            "--insecure, insecure=True or COSIM_INSECURE=1 allows it with no key"
        )
    return None


def keys_to_listen(
    address: str, keys: KeyPath | None, insecure: bool, role: str, hint: str
) -> MasterKeys | None:
    """The keys for a checked address. `hint` says how the caller takes them."""
    if keys:
        found = read_master_keys(Path(keys))
        if not any(holder.role == role for holder in found.holders.values()):
            raise UsageError(f"{keys} admits no {role}; add one with `cosim keys --{role} NAME`")
        return found
    if not is_local(address) and not allows_insecure(insecure):
        raise UsageError(
            f"{address} could be reached from other hosts, so it takes keys: make them with "
            f"`cosim keys`, and {hint}"
        )
    return None


def is_owner_only(keys: MasterKeys | None, insecure: bool) -> bool:
    """Whether a listener lets in only its own account."""
    return not keys and not allows_insecure(insecure)


def allows_insecure(given: bool) -> bool:
    return given or os.environ.get("COSIM_INSECURE") == "1"


def read_client_key(path: Path) -> ClientKey:
    keys = {}
    for where, word, rest in _lines(path):
        if word in ROLES:
            raise UsageError(f"{path} is a master's file; connect with an agent's or a simulator's")
        if word not in ("public", "secret", "server"):
            raise UsageError(f"{where}: expected public, secret or server, and then a key")
        keys[word] = _check_key(rest, where)
    _check_pair(path, keys, "server")
    return ClientKey(path, **keys)


def read_master_keys(path: Path) -> MasterKeys:
    """Takes the file, or the folder that holds it."""
    path = path / MASTER_FILE if path.is_dir() else path
    keys, holders = {}, {}
    for where, word, rest in _lines(path):
        parts = rest.split(None, 2)
        if word in ("public", "secret"):
            keys[word] = _check_key(rest, where)
        elif word == "server":
            raise UsageError(f"{path} is a key to connect with; a master takes {MASTER_FILE}")
        elif word not in ROLES or not 2 <= len(parts) <= (3 if word == "agent" else 2):
            raise UsageError(
                f"{where}: expected `agent NAME KEY [PATTERN]` or `simulator NAME KEY`"
            )
        elif _check_key(parts[1], where) in holders:
            raise UsageError(f"{where}: this key is listed twice")
        else:
            try:
                holders[parts[1]] = Holder(word, parts[0], *map(Pattern, parts[2:]))
            except ValueError as error:
                raise UsageError(f"{where}: {error}") from None
    _check_pair(path, keys)
    return MasterKeys(keys["public"], keys["secret"], holders)


def _lines(path: Path) -> Iterator[tuple[str, str, str]]:
    """(where, first word, the rest). No error quotes a line, since it may hold a secret."""
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise UsageError(f"the key file {path} is not a regular file")
        if mode & 0o077:
            raise UsageError(f"the key file {path} is open to other users; run `chmod 600 {path}`")
        with path.open("rb") as file:
            data = file.read(limits.KEY_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"the key file {path} cannot be read: {error.strerror}") from None
    if len(data) > limits.KEY_FILE_BYTES:
        raise UsageError(f"the key file {path} has more than {limits.KEY_FILE_BYTES:,} bytes")
    for number, line in enumerate(data.decode(errors="replace").splitlines(), 1):
        word, *rest = line.split(None, 1) or ["#"]
        # Z85 has `#` among its digits, so only a whole line can be a comment.
        if not word.startswith("#"):
            yield f"{path}, line {number}", word, "".join(rest).strip()


def _check_key(text: str, where: str) -> str:
    try:
        if len(text) == 40 and z85.encode(z85.decode(text.encode())).decode() == text:
            return text
    except Exception:  # Which kind depends on the digit at fault, and on pyzmq's version.
        pass
    raise UsageError(f"{where}: a key has 40 characters of Z85, as `cosim keys` writes them")


def _check_pair(path: Path, keys: dict[str, str], *more: str) -> None:
    for word in ("public", "secret", *more):
        if word not in keys:
            raise UsageError(f"the key file {path} has no line `{word}`")
    if zmq.curve_public(keys["secret"].encode()).decode() != keys["public"]:
        raise UsageError(f"in {path}, the public key does not belong to the secret one")


def issue_keys(folder: Path, wanted: list[Holder]) -> MasterKeys:
    """Adds NAME.key for each holder, and lists it in the master's file. Old keys stay valid."""
    names = [holder.name for holder in wanted]
    for name in names:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII) or f"{name}.key" == MASTER_FILE:
            raise UsageError(
                f"{name!r} cannot name a key; use letters, digits, - and _, not master"
            )
        if names.count(name) > 1:
            raise UsageError(f"the name {name} is given twice")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / MASTER_FILE
    master = read_master_keys(path) if path.exists() else MasterKeys(*_new_pair(), {})
    known = {holder.name: public for public, holder in master.holders.items()}
    for name in names:
        if name not in known and (folder / f"{name}.key").exists():
            raise UsageError(
                f"{folder / name}.key is there, but {path} does not list it; remove it"
            )
    files: dict[str, list[str]] = {}
    for holder in wanted:
        public = known.get(holder.name)
        if public is None:
            public, secret = _new_pair()
            lines = [f"public {public}", f"secret {secret}", f"server {master.public}"]
            files[f"{holder.name}.key"] = lines
        elif holder.nodes is None and master.holders[public].role == holder.role:
            continue  # Naming a key again must not lift its restriction.
        master.holders[public] = holder
    lines = [f"public {master.public}", f"secret {master.secret}"]
    for public, holder in master.holders.items():
        lines.append(f"{holder.role} {holder.name} {public} {holder.nodes or ''}".rstrip())
    # The master's file is the only copy of its secret, so it takes its place in one step, and last.
    with replacing(path) as master_draft, replacing_in(folder) as draft:
        _write_private(master_draft, lines)
        for name, own in files.items():
            _write_private(draft / name, own)
    return master


def _new_pair() -> tuple[str, str]:
    public, secret = zmq.curve_keypair()
    return public.decode(), secret.decode()


def _write_private(path: Path, lines: list[str]) -> None:
    path.touch(mode=0o600, exist_ok=False)
    path.write_text("".join(f"{line}\n" for line in lines))
