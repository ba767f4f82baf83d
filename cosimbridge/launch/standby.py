"""The next episode's simulator, started early and held at its first decision."""

import contextlib
import select
import shutil

from cosimbridge.errors import CosimError
from cosimbridge.launch.session import SimulatorSession, Stage
from cosimbridge.launch.workspace import Workspace
from cosimbridge.links.stream import wait_for
from cosimbridge.links.threads import ServiceThread, WakePipe
from cosimbridge.messages import EpisodePlan, Report, Verb


class Standby:
    """An early launch. It has a thread, since agents may think for long and call nothing.

    Whatever goes wrong here is left unsaid: the episode's own launch then meets it again.
    """

    def __init__(self, workspace: Workspace, plan: EpisodePlan) -> None:
        self._session = SimulatorSession(workspace, plan, None)
        self._reports: list[Report] = []
        self._wanted = False
        self._pipe = WakePipe()
        self._thread = ServiceThread("standby", self._start)

    def _start(self) -> None:
        session = self._session
        with contextlib.suppress(CosimError, OSError):
            while not self._wanted and session.stage is not Stage.OVER:
                if (watched := session.watched()) is not None:
                    wait_for(watched | {self._pipe.fd: select.POLLIN}, 0.05)
                if report := session.poll():
                    self._reports.append(report)
                    if report.verb in (Verb.DECIDE, Verb.END):
                        return
                    session.answer(())

    def _end_thread(self) -> None:
        if not self._wanted:
            self._wanted = True
            self._pipe.wake()
        self._thread.join()

    def take(self, plan: EpisodePlan) -> tuple[SimulatorSession, list[Report]] | None:
        """The simulator and what it has said so far, if it is alive and suits the plan."""
        self._end_thread()
        session = self._session
        assert session.process
        if session.plan != plan or session.stage is Stage.OVER or not session.process.is_alive():
            self.discard()
            return None
        self._pipe.close()
        return session, self._reports

    def discard(self) -> None:
        self._end_thread()
        self._session.close()
        self._pipe.close()
        shutil.rmtree(self._session.folder, ignore_errors=True)
