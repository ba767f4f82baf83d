"""Tries a model out: one seed twice, then other actions, another seed, and each condition."""

import itertools
import re
import time
import warnings
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cosimbridge.agents.assignments import PolicyMap
from cosimbridge.analysis.terminal import print_table
from cosimbridge.core.seeds import episode_seed
from cosimbridge.envs.backend import backend_of
from cosimbridge.envs.master import MasterEnv
from cosimbridge.errors import CosimError, CosimWarning
from cosimbridge.metrics import Metric
from cosimbridge.onboarding.check_progress import CheckProgress
from cosimbridge.onboarding.check_rounds import check_rounds
from cosimbridge.onboarding.effects import Choice, Evidence, action_features, numbers_in
from cosimbridge.policies.interface import Decision
from cosimbridge.policies.packing import pack, unpack
from cosimbridge.policies.simple import Random
from cosimbridge.scenario import Scenario
from cosimbridge.settings.conditions import PHASES
from cosimbridge.text import number, plural, printable
from cosimbridge.training.supervised import check_task
from cosimbridge.wire.codec import SpaceMismatch

_ROWS = 40
# How often an action is drawn to get another one, and how many other actions, in at most so many
# episodes, must have changed no reward before that is a problem.
_DRAWS, _ENOUGH_ACTIONS, _MOST_ROUNDS = 20, 30, 5
_MOST_KINDS = 8
# To tell an action's effect from chance: the most episodes, decisions and seconds that are spent on
# it, and the fewest episodes and rewards from which it may follow that there is none.
_MOST_EPISODES, _MOST_CHOICES, _MOST_SECONDS = 100, 20_000, 180
_ENOUGH_EPISODES, _ENOUGH_REWARDS = 30, 300
_PARTS = ("observation", "reward", "terminated", "truncated", "info")


@dataclass
class _Trial:
    """What one episode with random actions has shown."""

    #: For each transition: its node, and its packed parts.
    steps: list[tuple[str, bytes]] = field(default_factory=list)
    #: For each transition: its node and its reward.
    rewards: list[tuple[str, float]] = field(default_factory=list)
    #: Packed, in the order of the decisions.
    actions: list[bytes] = field(default_factory=list)
    #: The first decisions, each with the number of transitions before it.
    turns: list[tuple[Decision, int]] = field(default_factory=list)
    #: How many of the actions are not those of the trial that it was held against.
    changed: int = 0
    metrics: dict[str, dict[str, Metric]] = field(default_factory=dict)
    decisions: Counter[str] = field(default_factory=Counter)
    rewarded: set[str] = field(default_factory=set)
    #: By declared node: how many observations were out of bounds, and the first of them.
    outside: dict[str, tuple[int, str]] = field(default_factory=dict)
    cut_short: bool = False
    #: Whether it has left the course of the trial that it was held against.
    differs: bool = False
    rewards_differ: bool = False
    seconds: dict[str, float] = field(default_factory=dict)


class _Check:
    """Plays the trials on one master."""

    def __init__(self, master: MasterEnv, most: int, progress: CheckProgress) -> None:
        self._master, self._most, self._progress = master, most, progress
        self.catalog = backend_of(master).catalog()
        self._policy_map = PolicyMap((), self.catalog)
        self.declared = {node: self.catalog.fixed[node] for node in self.catalog.nodes}
        self.declared |= self.catalog.open_ended
        #: What could not be found out.
        self.doubts: list[str] = []

    def play(
        self,
        title: str,
        seed: int,
        condition: str,
        against: _Trial | None = None,
        varied: Collection[str] = (),
        by_rewards: bool = False,
    ) -> _Trial:
        """Held `against` another trial, it stops at the first difference, or that of a reward.

        All trials have the same actions, but for those of the `varied` nodes.
        """
        self._progress.begin(title)
        master, backend, trial = self._master, backend_of(self._master), _Trial()
        policies: dict[str, Random] = {}
        began = time.perf_counter()
        observations, infos = master.reset(
            seed=seed, options={"condition": condition} if condition else None
        )
        trial.seconds["starting"] = time.perf_counter() - began
        parts: Any = (observations, {}, {}, {}, infos)
        stepping, waited = 0.0, backend.waited
        while self._note(trial, parts, against) and not master.episode_over:
            if trial.rewards_differ if by_rewards else trial.differs:
                break
            actions = {}
            for node in master.due:
                declared = self._policy_map.declared(node)
                trial.decisions[declared] += 1
                if declared not in policies:
                    policies[declared] = self._random(declared, title * (declared in varied))
                # With the episode's seed, Random would draw other actions for each.
                info = {key: value for key, value in parts[4][node].items() if key != "seed"}
                decision = Decision(episode=0, node=node, observation=parts[0][node], info=info)
                if len(trial.turns) < _MOST_CHOICES:
                    trial.turns.append((decision, len(trial.rewards)))
                avoided = against if declared in varied else None
                actions[node] = _draw(policies[declared], decision, trial, avoided)
            began = time.perf_counter()
            parts = master.step(actions)
            stepping += time.perf_counter() - began
        if against:
            trial.differs |= len(trial.steps) != len(against.steps)
        trial.metrics = master.metrics if master.episode_over else {}
        waited = backend.waited - waited
        trial.seconds |= {"the simulator": waited, "the bridge": max(stepping - waited, 0)}
        return trial

    def _random(self, declared: str, variant: str) -> Random:
        both = self.declared[declared]
        seed = zlib.crc32((declared + variant).encode())
        return Random(both.observation_space, both.action_space, seed=seed)

    def choices(self, trial: _Trial, nodes: Collection[str], title: str) -> list[Choice]:
        """The free decisions of those declared nodes. Each `title` gives other decoys."""
        decoys = {node: self._random(node, f"decoys of {title}") for node in nodes}
        found = []
        for (decision, place), packed in zip(trial.turns, trial.actions, strict=False):
            declared = self._policy_map.declared(decision.node)
            if declared not in decoys or "forced_action" in decision.info:
                continue
            both = self.declared[declared]
            seen = numbers_in(decision.observation)
            actions = unpack(packed), *decoys[declared].act([decision], explore=True)
            action, decoy = (action_features(both.action_space, each) for each in actions)
            found.append(Choice(decision.node, place, seen, action, decoy))
        return found

    def _note(self, trial: _Trial, parts: Any, against: _Trial | None) -> bool:
        for node, observation in parts[0].items():
            declared, info = self._policy_map.declared(node), parts[4][node]
            unseeded = {key: value for key, value in info.items() if key != "seed"}
            step = node, pack([*(part.get(node) for part in parts[:4]), unseeded])
            place = len(trial.steps)
            trial.steps.append(step)
            if against and against.steps[place : place + 1] != [step]:
                trial.differs = True
            trial.rewards.append(reward := (node, parts[1].get(node, 0)))
            if against and against.rewards[place : place + 1] != [reward]:
                trial.rewards_differ = True
            self._progress.reached = place + 1, info["sim_time"]
            if parts[1].get(node):
                trial.rewarded.add(declared)

            def outside(path: str, text: str) -> None:
                raise SpaceMismatch(f"{path} {text}")

            try:
                self.declared[declared].observation.encode(observation, outside)
            except SpaceMismatch as error:
                count, first = trial.outside.get(declared, (0, ""))
                first = first or f"{node} at {info['sim_time']:g} s, where {error}"
                trial.outside[declared] = count + 1, first
        trial.cut_short = trial.decisions.total() >= self._most and not self._master.episode_over
        return not trial.cut_short


def _draw(policy: Random, decision: Decision, trial: _Trial, avoided: _Trial | None) -> Any:
    """If it can, it differs from the action that `avoided` has at this place."""
    place = len(trial.actions)
    is_free = "forced_action" not in decision.info
    before = avoided.actions[place : place + 1] if avoided and is_free else []
    for _ in range(_DRAWS):
        (action,) = policy.act([decision], explore=True)
        if (packed := pack(action)) not in before:
            trial.changed += len(before)
            break
    trial.actions.append(packed)
    return action


def _divergence(first: _Trial, second: _Trial) -> str | None:
    for (node, data), (other, again) in zip(first.steps, second.steps, strict=False):
        if (node, data) == (other, again):
            continue
        before, after = unpack(data), unpack(again)
        where = f"at {before[4]['sim_time']:g} s, decision {before[4]['decision']} of {node}"
        if node != other:
            return f"{where}: the second time it is {other}'s turn"
        for name, one, two in zip(_PARTS, before, after, strict=True):
            if name == "info":
                name = next(k for k in one | two if pack(one.get(k)) != pack(two.get(k)))
                one, two = one.get(name), two.get(name)
            if pack(one) != pack(two):
                return f"{where}: {name} was {_show(one)}, and then {_show(two)}"
    if len(first.steps) != len(second.steps):
        return f"at their ends: {len(first.steps):,} transitions, and then {len(second.steps):,}"
    for node, metrics in first.metrics.items():
        for name, one in metrics.items():
            two = second.metrics.get(node, {}).get(name, Metric())
            if repr(one) != repr(two):  # As text, NaN equals NaN.
                where = f"in the metric {name}" + (f" of {node}" if node else "")
                return f"{where}: its mean was {one.mean}, and then {two.mean}"
    return None


def _show(value: Any) -> str:
    with np.printoptions(threshold=12, floatmode="unique"):
        return " ".join(str(value).split())[:200]


def _problems(check: _Check, first: _Trial, second: _Trial) -> Iterator[str]:
    if where := _divergence(first, second):
        yield (
            f"One seed gave two different episodes. They part {where}. Seed every random "
            "generator from the connection's seed, and keep no state from one episode to the next."
        )
    for declared, (count, example) in first.outside.items():
        yield f"{declared} had {plural(count, 'observation')} out of bounds. The first: {example}."
    silent = [node for node in check.declared if not first.decisions[node]]
    unpaid = [
        node for node in check.declared if first.decisions[node] and node not in first.rewarded
    ]
    for nodes, what in ((silent, "never decided"), (unpaid, "never got a reward other than 0")):
        if nodes:
            more = f" and {len(nodes) - 8} more" if len(nodes) > 8 else ""
            yield f"{', '.join(nodes[:8])}{more} {what}, so no agent can learn anything there."


def _try_actions(check: _Check, seed: int, condition: str, first: _Trial) -> Iterator[str]:
    """Each kind of node, such as all rsu[i], takes other actions while the rest keep theirs."""
    kinds: dict[str, list[str]] = {}
    for node in first.decisions if first.rewarded else ():
        kinds.setdefault(re.sub(r"\d+", "*", node), []).append(node)
    if len(kinds) > _MOST_KINDS:
        kinds = {"all nodes": list(first.decisions)}
    for kind, nodes in kinds.items():
        name = kind if len(nodes) > 1 else nodes[0]
        trials: list[_Trial] = []
        while len(trials) < _MOST_ROUNDS and sum(t.changed for t in trials) < _ENOUGH_ACTIONS:
            title = f"other actions of {name} ({len(trials) + 1})"
            trials.append(last := check.play(title, seed, condition, first, nodes, True))
            if last.rewards_differ or not last.changed:
                break
        is_seen = any(trial.differs for trial in trials)
        if last.rewards_differ:
            yield from _try_chance(check, seed, condition, first, name, nodes)
        if last.rewards_differ or not trials[0].changed or (is_seen and first.cut_short):
            continue
        yield f"Other actions of {name} " + (
            "changed what the nodes see, but no reward, so there is nothing to learn. Check that "
            "the model applies them, and that the reward measures what they change."
            if is_seen
            else "changed no observation and no reward. Check that the model applies them, and "
            "not to a setting that it reads only at its start."
        )


def _try_chance(
    check: _Check, seed: int, condition: str, first: _Trial, name: str, nodes: list[str]
) -> Iterator[str]:
    """Other actions have changed a reward. So do those that only draw a random number."""
    evidence, trial, title = Evidence(), first, ""
    deadline = time.monotonic() + _MOST_SECONDS
    for count in itertools.count(1):
        evidence.add(check.choices(trial, nodes, title), trial.rewards)
        is_full = count == _MOST_EPISODES or len(evidence.choices) >= _MOST_CHOICES
        is_last = is_full or time.monotonic() > deadline
        # Each look takes time, and is one more chance to see what is not there.
        if (is_last or count.bit_count() == 1) and evidence.shows_an_effect():
            return
        other = episode_seed(seed, count)
        if trial is first:
            again = check.play(
                "the same actions with another seed", other, condition, first, (), True
            )
            if again.rewards == first.rewards:
                return  # No random number reaches a reward.
        if is_last:
            break
        title = f"more actions of {name} ({count})"
        trial = check.play(title, other, condition, varied=nodes)
    start = (
        f"Other actions of {name} changed the rewards, but in {plural(count, 'episode')} no more "
        "than chance does."
    )
    if evidence.paid < _ENOUGH_REWARDS or not (is_full or count >= _ENOUGH_EPISODES):
        check.doubts.append(f"{start} Those had too few rewards to tell whether the actions act.")
        return
    yield (
        f"{start} Check that they do more than draw a random number, which shifts the model's "
        "others. If they do, their effect is so small that a learner will need many episodes."
    )


def _try_others(check: _Check, master: MasterEnv, seed: int, first: _Trial) -> Iterator[str]:
    """What should change an episode, and does not."""
    usual, *others = dict.fromkeys(n for phase in PHASES for n in master.conditions(phase)) or [""]
    other = episode_seed(seed, 1)
    if not check.play("another seed", other, usual, first).differs:
        yield (
            f"The seeds {seed} and {other} gave the same episode, so training and tests would see "
            "only this one. Seed every random generator from the connection's seed, and look for "
            "a fixed seed in the model's settings."
        )
    for name in others:
        if not check.play(f"the condition {name}", seed, name, first).differs:
            yield (
                f"The conditions {usual} and {name} gave the same episode. Check that the model "
                "reads what they set."
            )


def check(scenario: Scenario, seed: int | None, most: int) -> bool:
    """Prints what it finds, and returns whether all is well."""
    seed = (scenario.run.seed or 0) if seed is None else seed
    if scenario.is_supervised:
        check_task(scenario)
        problems = check_rounds(scenario, seed)
        print()
        _print_lines(problems or ["No problems: the seed fixes the episode, and updates arrive."])
        return not problems
    with (
        warnings.catch_warnings(),
        CheckProgress() as progress,
        MasterEnv(scenario, seed) as master,
    ):
        warnings.simplefilter("ignore", CosimWarning)
        if master.address:
            print(f"Start the simulator twice, with COSIM_ADDRESS={master.address}", flush=True)
        try:
            trials = _Check(master, most, progress)
            usual = next(iter(master.conditions()), "")
            first = trials.play("the first episode", seed, usual)
            second = trials.play("the same seed again", seed, usual)
            # Whoever starts simulators by hand starts two, and a recording has no other episodes.
            only_one = master.address or scenario.simulator.kind == "replay"
            others = (
                _try_actions(trials, seed, usual, first),
                _try_others(trials, master, seed, first),
            )
            alike = [] if only_one else [text for each in others for text in each]
        except CosimError:
            master.close()
            _print_lines(_warnings_of(master))  # They may name the error's cause.
            raise
    rows = [
        [
            node,
            str(both.observation_space),
            str(both.action_space),
            f"{first.decisions[node]:,}",
        ]
        for node, both in list(trials.declared.items())[:_ROWS]
    ]
    title = f"The nodes, in an episode with seed {seed} and random actions"
    title += f", under the condition {usual}" if usual else ""
    print_table(title, ["node", "observation", "action", "decisions"], rows, labels=3)
    if len(trials.declared) > _ROWS:
        print(f"and {len(trials.declared) - _ROWS:,} more")
    if trials.catalog.state_space is not None:
        print(printable(f"global state: {trials.catalog.state_space}"))
    if first.cut_short:
        print(f"Each episode was stopped after {plural(most, 'decision')} (--decisions).")
    if only_one:
        print("No other actions, seed or condition were tried, since we start no simulator here.")
    total = sum(second.seconds.values())
    times = [[part, number(s), f"{s / total:.0%}"] for part, s in second.seconds.items()]
    print_table("Where the time of the second episode went", ["part", "seconds", "share"], times)
    problems = [*_problems(trials, first, second), *alike, *_warnings_of(master)]
    print()
    all_well = "No problems: the seed fixes the episode, and actions change rewards."
    _print_lines([*problems, *trials.doubts] or [all_well])
    return not problems


def _warnings_of(master: MasterEnv) -> list[str]:
    said = [w for w in backend_of(master).warnings if "simulator's observation" not in w]
    return [f"Warning: {text}" for text in dict.fromkeys(said)]


def _print_lines(texts: list[str]) -> None:
    for text in texts:
        print(printable(text.partition("\n")[0]), flush=True)
