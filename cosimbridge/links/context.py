"""ZeroMQ contexts, and an end to them that cannot hang."""

import threading
import time

import zmq

Context = zmq.Context[zmq.Socket[bytes]]

# Beyond the linger, in seconds.
_PATIENCE = 0.5


def new_context() -> Context:
    return zmq.Context()


def end_context(context: Context, linger: int = 500) -> None:
    """Closes its sockets, which get `linger` milliseconds for their last messages.

    If a peer hangs up just as its socket closes, libzmq 4.3.5 may never finish ending the
    context. So a thread does that, and is left behind if it takes too long.
    """
    ending = threading.Thread(
        target=context.destroy, args=[linger], name="cosimbridge-ending", daemon=True
    )
    try:
        ending.start()
    except RuntimeError:
        # The interpreter is exiting, which ends the context anyway.
        time.sleep(min(linger / 1000, 0.05))
        return
    ending.join(linger / 1000 + _PATIENCE)
