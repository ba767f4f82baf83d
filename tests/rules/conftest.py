import contextlib

import pytest

import cosimbridge as cb


@pytest.fixture(params=["local", "remote"])
def claims(request, master_of):
    """Turns a master into what the rule tests take their proxies and groups from."""
    with contextlib.ExitStack() as stack:

        def served(master):
            server = stack.enter_context(cb.serve(master))
            return stack.enter_context(cb.RemoteMaster(server.address))

        yield served if request.param == "remote" else lambda master: master
