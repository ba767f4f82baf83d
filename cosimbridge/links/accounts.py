"""Tells our own account's connections from those of the host's other accounts.

Loopback is open to everyone on a host, and veins-gym and ns3-gym know no keys. But the system knows
who owns the other end.
"""

import contextlib
import os
import socket
import struct
import sys
from typing import Any

import psutil

#: Why a connection is turned away, for both sides.
OTHER_ACCOUNT = (
    "it comes from another account than the master's. Give it a key from `cosim keys`, or let "
    "every account in with the master's option `insecure`"
)

_CREDENTIALS = struct.Struct("iII")
# Linux's sock_diag(7): a header, the query, and the two ports and addresses of one socket.
_SOCK_DIAG, _BY_FAMILY, _ESTABLISHED = 4, 20, 1
_HEADER, _QUERY, _ENDS = map(struct.Struct, ("=IHHII", "=BBxxI", "!HH16s16s4xq"))
# The answer: its type, and the socket's state and owner.
_ANSWER = struct.Struct("=4xH11xB62xI")


def is_own_account(fd: int) -> bool:
    """Of an accepted connection from this host. Root counts, since it could read any key too.

    One that has ended does not: its owner is no longer known.
    """
    try:
        with socket.socket(fileno=os.dup(fd)) as ours:
            return _account(ours) in (os.geteuid(), 0)
    except OSError:
        return False


def _account(ours: socket.socket) -> int | None:
    if ours.family == socket.AF_UNIX:
        if sys.platform != "linux":
            return os.geteuid()  # The permissions of its file keep the others out.
        found = ours.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        return int(_CREDENTIALS.unpack(found)[1])
    theirs = ours.getpeername()[:2], ours.getsockname()[:2]
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # WSL 1 and some containers cannot be asked.
            return _ask_kernel(ours.family, *theirs)
    return os.geteuid() if _is_in_own_process(*theirs) else None


def _ask_kernel(family: int, source: Any, target: Any) -> int | None:
    """psutil names no owner, and reads a table of all sockets, from which one can be missing."""
    hosts = (socket.inet_pton(family, end[0]) for end in (source, target))
    query = _QUERY.pack(family, socket.IPPROTO_TCP, 1 << _ESTABLISHED)
    query += _ENDS.pack(source[1], target[1], *hosts, -1)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(query), _BY_FAMILY, 1, 0, 0) + query)
        kind, state, account = _ANSWER.unpack_from(kernel.recv(4096).ljust(_ANSWER.size))
    if kind != _BY_FAMILY:
        raise OSError("the kernel does not tell of this socket")
    # A socket that its program has closed passes for root's.
    return int(account) if state == _ESTABLISHED else None


def _is_in_own_process(source: Any, target: Any) -> bool:
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.uids().effective == os.geteuid():
                if any((c.laddr, c.raddr) == (source, target) for c in process.net_connections()):
                    return True
    return False
