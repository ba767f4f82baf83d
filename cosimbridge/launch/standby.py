"""The next episode's simulator, started early and held at its first decision."""

import contextlib
import shutil
import threading

from cosimbridge.errors import CosimError
from cosimbridge.launch.conversation import Conversation, Plan, Stage
from cosimbridge.launch.site import Site
from cosimbridge.links.gate import THREAD_PREFIX
from cosimbridge.links.wake import WakePipe
from cosimbridge.messages import Report, Verb


class Standby:
    """A thread sees it through its start, since agents may think for long and call nothing.

    Whatever goes wrong here is left unsaid: the episode's own launch then meets it again.
    """

    def __init__(self, site: Site, plan: Plan) -> None:
        self._talk = Conversation(site, plan, None)
        self._reports: list[Report] = []
        self._wanted = False
        self._pipe = WakePipe()
        name = f"{THREAD_PREFIX}standby"
        self._thread = threading.Thread(target=self._warm_up, name=name, daemon=True)
        self._thread.start()

    def _warm_up(self) -> None:
        talk = self._talk
        with contextlib.suppress(CosimError, OSError):
            while not self._wanted and talk.stage is not Stage.OVER:
                talk.wait(self._pipe.fd, 0.05)
                if report := talk.advance():
                    self._reports.append(report)
                    if report.verb in (Verb.DECIDE, Verb.END):
                        return
                    talk.answer(())

    def _recall(self) -> None:
        if not self._wanted:
            self._wanted = True
            self._pipe.wake()
        self._thread.join()

    def take(self, plan: Plan) -> tuple[Conversation, list[Report]] | None:
        """The simulator and what it has said so far, if it is alive and suits the plan."""
        self._recall()
        talk = self._talk
        assert talk.process
        if talk.plan != plan or talk.stage is Stage.OVER or not talk.process.is_alive():
            self.discard()
            return None
        self._pipe.close()
        return talk, self._reports

    def discard(self) -> None:
        self._recall()
        self._talk.close()
        self._pipe.close()
        shutil.rmtree(self._talk.folder, ignore_errors=True)
