"""With no keys, a listener lets in only the account that started it."""

import contextlib
import os
import socket
import sys
from pathlib import Path

import pytest
import zmq
from support.agents import WAIT, eventually, in_thread
from support.cli import line_with, started
from support.models import ROUNDS
from support.needs import lacking

import cosimbridge as cb
from cosimbridge.links import accounts
from cosimbridge.links.keys import Holder, issue_keys
from cosimbridge.links.simulator_listener import SimulatorListener

OTHER, THIRD = 54321, 54322
# The interpreter may lie in a private home, so all is imported before the account changes.
BECOME_OTHER = f"""
import os, sys, encodings.idna, cosimbridge as cb, cosimbridge.remote.client, cosimbridge.sim
from gymnasium.spaces import Discrete
connect, GymConnection = cb.connect, cosimbridge.sim.GymConnection
os.setgroups([]), os.setgid({OTHER}), os.setuid({OTHER})
"""
AGENT = f"""{BECOME_OTHER}
for address in sys.argv[1:]:
    try:
        with connect(address, "n[1]", connect_timeout=0) as env:
            print("answer:", env.reset()[0], flush=True)
    except cb.CosimError as error:
        print("answer:", error, flush=True)
"""
SIMULATOR = """
with GymConnection() as gym:
    gym.declare("n", Discrete(9), Discrete(2))
    gym.decide("n", int(sys.argv[1]))
"""


@pytest.fixture(autouse=True)
def may_change_account():
    if os.geteuid() or Path("/proc/self/uid_map").read_text().split()[2] == "1":
        lacking("only root can act as another account")


@contextlib.contextmanager
def acting_as(account):
    os.seteuid(account)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_the_owner_of_a_connection_is_known(host):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        server = socket.create_server((host, 0), family=family)
    except OSError:
        pytest.skip(f"there is no {host} here")
    with acting_as(OTHER):
        client = socket.socket(family)
    with server, client:
        client.connect(server.getsockname())
        with server.accept()[0] as accepted:
            for account in (OTHER, THIRD, 0):
                with acting_as(account):
                    assert accounts.is_own_account(accepted.fileno()) == (account == OTHER)
            client.close()
            assert not accounts.is_own_account(accepted.fileno())


def test_where_the_kernel_does_not_tell_our_processes_do(tmp_path, monkeypatch):
    monkeypatch.setattr(accounts, "_SOCK_DIAG", 31)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(WAIT)
        address = server.getsockname()
        with socket.create_connection(address), server.accept()[0] as accepted:
            assert accounts.is_own_account(accepted.fileno())
        code = f"import os, signal, socket; os.setuid({OTHER}); own = socket.socket();"
        code += f"own.connect({address}); signal.pause()"
        with started(tmp_path, "-c", code, command=[sys.executable]):
            with server.accept()[0] as accepted:
                assert not accounts.is_own_account(accepted.fileno())


def test_another_accounts_agent_gets_in_only_if_it_is_let_in(tmp_path, master_of):
    master = master_of(ROUNDS, restart=True)
    with (
        cb.serve(master) as private,
        cb.serve(master, "tcp://127.0.0.1:0") as port,
        cb.serve(master, f"ipc://@{tmp_path.name}{os.getpid()}") as without_a_file,
        cb.serve(master, insecure=True) as open_to_all,
    ):
        addresses = [each.address for each in (private, port, without_a_file, open_to_all)]
        with started(tmp_path, "-c", AGENT, *addresses, command=[sys.executable]) as agent:
            for answer in ("no master answered", "another account", "another account", "[100.]"):
                assert answer in line_with(agent, "answer:")
        folder = Path(private.address.removeprefix("ipc://")).parent
        assert folder.stat().st_mode & 0o777 == 0o700
        with cb.connect(port.address, "n[2]") as env:
            assert env.reset()[0] == [200]
    assert not folder.exists()


def test_another_accounts_agent_gets_in_with_a_key(tmp_path, master_of):
    issue_keys(tmp_path, [Holder("agent", "guest")])
    with cb.serve(master_of(ROUNDS), keys=tmp_path) as server:
        # Its account cannot reach the test's folder by name.
        key = os.open(tmp_path / "guest.key", os.O_RDONLY)
        os.fchown(key, OTHER, OTHER)
        given = {"pass_fds": [key], "env": os.environ | {"COSIM_KEY": f"/proc/self/fd/{key}"}}
        with started(tmp_path, AGENT, server.address, command=[sys.executable, "-c"], **given) as a:
            os.close(key)
            assert "[100.]" in line_with(a, "answer:")


@pytest.mark.filterwarnings("ignore:a simulator was turned away")
def test_another_accounts_simulator_is_turned_away(tmp_path):
    keys = {"kind": "external", "address": "tcp://127.0.0.1:0"}
    with cb.MasterEnv(cb.Scenario.from_dict({"simulator": keys})) as master:
        given = {"command": [sys.executable, "-c"]}
        given["env"] = os.environ | {"COSIM_ADDRESS": master.address}
        first = in_thread(master.reset)
        with started(tmp_path, BECOME_OTHER + SIMULATOR, 1, **given) as theirs:
            line_with(theirs, "another account")
        with started(tmp_path, BECOME_OTHER.partition("os.setgroups")[0] + SIMULATOR, 2, **given):
            assert first.result(WAIT)[0] == {"n": 2}


@pytest.mark.parametrize("offsets", [(0,), (0, 1)])
def test_so_is_one_of_veins_gym_or_ns3_gym(tmp_path, offsets):
    code = f"import os, sys, zmq; os.setuid({OTHER}); own = zmq.Context().socket(zmq.REQ);"
    code += "own.connect(sys.argv[1]); own.send(b''); own.recv()"
    with zmq.Context() as context:
        listener = SimulatorListener(context, "tcp://127.0.0.1:0", None, None, offsets, True)
        with contextlib.closing(listener):
            with started(tmp_path, "-c", code, listener.address, command=[sys.executable]):
                found = []
                eventually(lambda: found.append(listener.receive()) or found[-1])
                assert found[-1][0].is_stranger
