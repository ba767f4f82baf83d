"""Runs somebody else's OMNeT++ model alone and with GymNodes, and compares the figures."""

import json
import math
import re
import shlex
import shutil
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field

import pytest

import cosimbridge as cb
from support.agents import play_group

MEANS = ("timeavg", "timeWeightedHistogram", "mean", "avg", "stats", "histogram")
SCALARS = ("count", "sum", "last", "min", "max", "psquare", "ksplit")
# INET's rates are over time for us. Its histograms count each interval once, however short.
RATE = re.compile(r"\b(throughput|packetRate|utilization)\(")
EVENTS = 40_000
# Of the time and the module of each event, since some models record nothing.
FINGERPRINT = re.compile(r"(?:calculated|verified): ([\w-]+)")
SHORT = """
include omnetpp.ini
[Config Alone]
{extends}
sim-time-limit = {limit}s
warmup-period = {warm_up}s
record-eventlog = false
output-scalar-precision = 14
fingerprint = 0000-0000/tp
fingerprint-modules = not *.gym
debug-on-errors = false
cmdenv-express-mode = true
cmdenv-interactive = false
**.vector-recording = false
**.scalar-recording = true
**.param-recording = true
**.gym:*.statistic-recording = false
**.statistic-recording = true
**.result-recording-modes = default
"""
TOGETHER = """
[Config Together]
extends = Alone
*.gym.pathIds = true
*.nodes.metrics = {{{metrics}}}
parameter-mutability-check = false
*.nodes.hosts = "{host}"
*.nodes.openEnded = true
*.nodes.interval = {interval:.9f}s
*.nodes.observations = ["elapsed"]
*.nodes.reward = "0"
*.nodes.actions = {actions}
"""


@dataclass
class Result:
    """A scalar, a parameter or a statistic of a .sca file."""

    kind: str
    #: The scalar's or the parameter's is under "".
    fields: dict = field(default_factory=dict)
    attributes: dict = field(default_factory=dict, compare=False)

    @property
    def figure(self):
        return float(self.fields.get("mean", self.fields.get("")))


def read_results(folder):
    """By module and name, in the order of the file. Modules may record one name twice."""
    found, result = defaultdict(list), Result("run")
    for line in (line for file in folder.glob("*.sca") for line in file.read_text().splitlines()):
        kind, *words = shlex.split(line) if '"' in line else line.split() or [""]
        if kind in ("scalar", "par", "statistic"):
            result = Result(kind, {"": words[2]} if words[2:] else {})
            found[words[0].partition(".")[2], words[1]].append(result)
        elif kind in ("field", "bin"):
            result.fields[words[0]] = words[1]
        elif kind == "attr":
            result.attributes[words[0]] = words[1]
    return found


def expected_metrics(results):
    """Each result of a @statistic by its own name, and each statistic by its main figure."""
    statistics = defaultdict(dict)
    for (module, name), (result, *_) in results.items():
        mode = result.attributes.get("recordingmode", "")
        statistic = name.removesuffix(f":{mode}")
        if mode.partition("(")[0] in MEANS + SCALARS and statistic != name:
            statistics[module, statistic][mode] = result
    # Those that are split by flow are named as flow:name.
    split = {(module, name.rpartition(":")[2]) for module, name in statistics if ":" in name}
    expected = {}
    for (module, name), modes in statistics.items():
        if (module, name.rpartition(":")[2]) not in split:
            path = f"{module}.{name}".lstrip(".")
            expected |= {f"{path}:{mode}": result.figure for mode, result in modes.items()}
            main = modes[next((mode for mode in MEANS if mode in modes), next(iter(modes)))]
            if not RATE.search(main.attributes.get("source", "")):
                expected[path] = main.figure
    return expected


def node_lines(results):
    """A node that is given no action: the host of a random parameter, or else of any number."""
    plain = {key: own[0] for key, own in results.items() if re.fullmatch(r"[\w.\[\]]+", key[0])}
    for pattern in (r"\w+\([\w., ]+\)", r"true|false|\d[\w.]*"):
        for (module, name), result in plain.items():
            value = result.fields.get("", "")
            if result.kind == "par" and re.fullmatch(pattern, value):
                return module.partition(".")[0], json.dumps({f"^.{module}.{name}": [value]})
    # The model has no parameter to set. If it is a single module, it has no host either.
    host = next((module.partition(".")[0] for module, _ in plain), "absent")
    return host, '{"^.nodes.actionDelay": [0s]}'


def as_pattern(text):
    """The same path with a wildcard, as it must be written for a module that is created later."""
    module, _, name = text.partition(":")[0].rpartition(".")
    pattern = re.sub(r"\[(\d+)]$", r"[\1..\1]", module)
    pattern = re.sub(r"(\w)$", r"{\1}", pattern)
    return pattern + text[len(module) :] if name else text


class StockModel:
    """One config of the model in `folder`, which `command` runs with no word of cosimbridge."""

    def __init__(self, folder, config, command, out):
        self.folder, self.config, self.command, self.out = folder, config, command, out
        self.output, self.lines = "", ""

    def run_alone(self, limit, *, warm_up):
        """Shortens the time until it has few events. Returns whether it has run to its end."""
        extends = "" if self.config == "General" else f"extends = {self.config}"
        self.lines = SHORT.format(extends=extends, limit=limit, warm_up=warm_up * limit / 8)
        (self.folder / "short.ini").write_text(self.lines)
        options = ["-uCmdenv", "-cAlone", "-r0", "--seed-set=0", "--cpu-time-limit=0.5s"]
        options += [f"--result-dir={self.out / 'alone'}", "--output-scalar-file=${resultdir}/a.sca"]
        done = subprocess.run(
            [*self.command, *options, "short.ini"],
            cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True,
        )  # fmt: skip
        self.output = done.stdout[-2000:] + done.stderr
        if done.returncode:
            return False
        end, events = re.findall(r"at t=([\d.e+-]+)s, event #(\d+)", done.stdout)[-1]
        self.end, self.events = float(end), FINGERPRINT.search(done.stdout)[1]
        if "CPU time limit" in done.stdout and not self.end:
            self.output = "its time stands still"
            return False
        if warm_up and limit / 8 >= self.end:
            return self.run_alone(limit, warm_up=False)
        if "CPU time limit" in done.stdout or (int(events) > EVENTS and limit > 1e-3):
            limit /= 4
            while limit >= self.end > 0:
                limit /= 4
            return self.run_alone(limit, warm_up=warm_up)
        return True

    def compare(self):
        """Returns how many results and metrics were equal, and how many decisions there were."""
        alone = read_results(self.out / "alone")
        expected = expected_metrics(alone)
        try:
            found, decisions = self._run_together(node_lines(alone), list(expected))
        except cb.SimulatorError as error:
            if not re.search(r"metrics, m\d+: there is no module", str(error)):
                raise
            found, decisions = self._run_together(node_lines(alone), [*map(as_pattern, expected)])
        log = (self.out / "together/00000/simulator.log").read_text()
        assert FINGERPRINT.search(log)[1] == self.events
        together = read_results(self.out / "together/00000")
        theirs = {key: own for key, own in together.items() if key[0] not in ("gym", "nodes")}
        changed = [key for key in theirs | alone if theirs.get(key) != alone.get(key)]
        assert not changed, changed
        wrong = {
            text: (ours, own)
            for (text, own), ours in zip(expected.items(), found, strict=True)
            if ours != pytest.approx(own, rel=1e-6, abs=0, nan_ok=True)
        }
        assert not wrong, f"ours and the model's own: {wrong}"
        count = sum(result.kind != "par" for own in alone.values() for result in own)
        return count, len(expected), decisions

    def _run_together(self, node, texts):
        metrics = ", \\\n  ".join(f"m{i}: {json.dumps(text)}" for i, text in enumerate(texts))
        host, actions = node
        interval = self.end / 7 or 1
        lines = TOGETHER.format(metrics=metrics, host=host, actions=actions, interval=interval)
        (self.folder / "short.ini").write_text(self.lines + lines)
        # A model's own seeds hold only if the scenario repeats them.
        (own,) = (self.out / "alone").glob("*.sca")
        seeds = dict(re.findall(r"^config (seed-\d+-\w+) (\d+)", own.read_text(), re.M)[::-1])
        simulator = {"kind": "omnetpp", "ini": "short.ini", "config": "Together", "run": 0}
        # It takes a while to set up ten thousand metrics.
        simulator |= {"max_absences": 1, "timeout": 600}
        sections = {"simulator": simulator, "simulator.parameters": seeds}
        shutil.rmtree(out := self.out / "together", ignore_errors=True)
        with cb.MasterEnv(cb.Scenario.from_dict(sections, self.folder), 0, output=out) as master:
            try:
                decisions = sum(len(life) - 1 for life in play_group(master, None).values())
            except cb.ScenarioError as error:
                if "asked for no decision" not in str(error):
                    raise
                decisions = 0
            found = {n: m.mean for own in master.metrics.values() for n, m in own.items()}
        return [found.get(f"m{i}", math.nan) for i in range(len(texts))], decisions
