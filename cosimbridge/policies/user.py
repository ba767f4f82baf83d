"""Tells a failure of the user's own code from any other, since only there a traceback helps."""

import traceback
from pathlib import Path
from types import TracebackType

from cosimbridge.errors import CosimError, add_hint

_PACKAGE = str(Path(__file__).parent.parent)


class UserCodeError(CosimError):
    """A user's policy, or other code of theirs, has raised."""

    def __init__(self, text: str, trace: str = "") -> None:
        super().__init__(text)
        #: The traceback from the user's code on.
        self.trace = trace


class UserErrors:
    """A context in which any exception that is not ours, or spared, becomes a UserCodeError."""

    def __init__(self, who: str, *, spare: type[Exception] = CosimError) -> None:
        self._who, self._spare = who, spare

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: object, error: BaseException | None, frames: TracebackType | None
    ) -> None:
        if not isinstance(error, Exception | SystemExit) or isinstance(
            error, (CosimError, self._spare)
        ):
            return
        while frames and frames.tb_frame.f_code.co_filename.startswith((_PACKAGE, "<frozen")):
            frames = frames.tb_next
        shown = frames or isinstance(error, SyntaxError)
        trace = "".join(traceback.format_exception(type(error), error, frames)) if shown else ""
        text = f"{self._who} raised {type(error).__name__}: {add_hint(error)}".rstrip(": ")
        if isinstance(error, MemoryError):
            text += "; if that is for a replay memory, lower its size (such as buffer_size)"
        raise UserCodeError(text, trace) from error
