"""`cb.run`: its arguments, its callbacks, and policies that are given as objects."""

import inspect
import logging
import threading

import numpy as np
import pytest
from support.cli import LEARNERS, SIGNS, cosim, record, write_scenario
from support.needs import need_modules
from support.uneven import RUN, uneven

import cosimbridge as cb
from cosimbridge.cli.run import command
from cosimbridge.settings import objects


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    need_modules("pandas")
    monkeypatch.chdir(tmp_path)


class Listener(cb.Callback):
    def __init__(self, stop=lambda event: False, error=cb.StopRun):
        self.events, self.stop, self.error = [], stop, error

    def on_episode(self, event):
        self.events.append(event)
        if self.stop(event):
            raise self.error

    on_round = on_evaluation = on_episode

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


@pytest.mark.parametrize(
    ("policy", "keys", "played"),
    [
        ("actor-critic", {"episodes": 50}, 3),
        ("random", {"episodes": 2}, 2),
        ("random", {"test": True}, 10),
    ],
)
def test_an_agent_that_never_has_a_decision_gets_no_result(tmp_path, policy, keys, played):
    agents = f"[agent.flows]\nnodes = flow[*]\nshare = yes\npolicy = {policy}\n"
    agents += "[agent.rest]\nnodes = n[*]\npolicy = simulator\n"
    body = f'gym.declare("flow[*]", OBS, ACT){SIGNS}'
    scenario, heard = write_scenario(tmp_path, f"max_absences = 3\n{agents}", body), Listener()
    with pytest.raises(cb.ScenarioError, match=r"no decision of flow\[\*\] in any episode"):
        cb.run(scenario, "run", callbacks=heard, progress=False, **keys)
    assert len(heard.events) == played


def always(action):
    class Always:
        def __init__(self, observation_space, action_space, *, seed):
            pass

        def act(self, decisions, *, explore):
            return [np.int64(action)] * len(decisions)

    return Always


def tables(folder):
    return {path.name: path.read_text() for path in folder.glob("*.csv")}


def test_it_has_an_argument_for_each_flag():
    flags = {parameter.name for parameter in command.params} - {"repeat", "no_display"}
    assert set(inspect.signature(cb.run).parameters) == flags | {"callbacks", "progress"}


@pytest.mark.long
def test_it_does_what_the_command_does(tmp_path, capsys):
    scenario = uneven(tmp_path)
    shown = cosim(tmp_path, "run", scenario, "--out", "a", "--episodes", 2).stdout
    run = cb.run(cb.Scenario.load(scenario), "b", episodes=2)
    assert tables(run.folder) == tables(tmp_path / "a")
    assert run.episodes.equals(cb.load_run("a").episodes)
    printed = capsys.readouterr()
    assert printed.out == shown.replace("is in a", "is in b")
    assert "train 2/2" in printed.err
    tested = cb.run(test=True, recover_from=run, progress=False)
    assert set(tested.episodes.phase) == {"test"}
    assert capsys.readouterr() == ("", "")
    assert logging.getLogger("cosimbridge").level == logging.NOTSET


@pytest.mark.parametrize("keys", ["", "period = 4s"])
def test_a_callback_hears_what_the_tables_hold(tmp_path, keys):
    scenario = uneven(tmp_path, f"{LEARNERS}{RUN}baselines = random\n[federation]\n{keys}")
    run = cb.run(scenario, callbacks=[heard := Listener()], progress=False)
    team = run.episodes[run.episodes.agent == "nodes"].groupby("episode")["return"].sum()
    episodes = heard.of(cb.EpisodeOutcome)
    assert [each.team_return for each in episodes] == team.tolist()
    assert [each.phase[0] for each in episodes] == list("ttetteb")
    evaluations = [(each.trained, each.team_return) for each in heard.of(cb.Evaluation)]
    assert evaluations == [(2, team[2]), (4, team[5])]
    rounds = heard.of(cb.RoundOutcome)
    assert [each.number for each in rounds] == sorted(set(run.rounds["round"]))
    assert [row["status"] for each in rounds for row in each.rows] == run.rounds.status.tolist()
    assert len(rounds) >= 4


@pytest.mark.long
def test_a_stopped_run_goes_on_to_the_same_tables(tmp_path):
    scenario = uneven(tmp_path, f"{LEARNERS}{RUN}baselines = random, simulator\n")
    whole = cb.run(scenario, "whole", progress=False)
    for stop, episodes in [
        (lambda event: True, 1),
        (lambda event: isinstance(event, cb.Evaluation), 3),
        (lambda event: getattr(event, "baseline", "") == "random", 7),
    ]:
        run = cb.run(scenario, "parts", callbacks=Listener(stop), recover=True, progress=False)
        assert (run.record["status"], run.episodes.episode.nunique()) == ("stopped", episodes)
    run = cb.run(out="parts", recover=True, progress=False)
    assert run.record["status"] == "finished"
    assert tables(run.folder) == tables(whole.folder)


def test_a_callback_stops_a_function_that_owns_its_loop(tmp_path):
    def forever(env):
        while True:
            env.reset()
            while not any(env.step(0)[2:4]):
                pass

    stop = Listener(lambda event: True)
    run = cb.run(uneven(tmp_path, ""), policy=forever, nodes="n[*]", callbacks=stop, progress=False)
    assert run.record["status"] == "stopped"
    assert set(run.episodes.episode_end) == {"truncated"}


def test_a_callbacks_own_exception_comes_out_and_leaves_no_simulator(tmp_path, leftovers):
    failing = Listener(lambda event: True, ZeroDivisionError)
    with pytest.raises(ZeroDivisionError):
        cb.run(uneven(tmp_path), "a", overrides=["run.simulators=2"], callbacks=[failing])
    assert not leftovers()
    assert [record(tmp_path / "a")[key] for key in ("status", "error")] == [
        "failed",
        "ZeroDivisionError",
    ]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"callbacks": [Listener]}, r"write Listener\(\)"),
        ({"callbacks": [print]}, "is not a callback"),
        ({"callbacks": type("C", (cb.Callback,), {"on_eval": print})()}, "mean on_evaluation"),
        ({"policy": always(0)(None, None, seed=0)}, "Give the class itself"),
        ({"episodes": -1}, "at least 0"),
        ({"out": ""}, "out is empty"),
    ],
)
def test_a_wrong_argument_is_refused_before_a_folder_is_made(tmp_path, arguments, text):
    with pytest.raises(cb.CosimError, match=text):
        cb.run(uneven(tmp_path), **arguments)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("isolation", ["inline", "process"])
def test_two_classes_of_one_name_stay_apart(tmp_path, isolation):
    sections = "".join(f"[agent.a{i}]\nnodes = n[{i}]\npolicy = random\n" for i in (0, 1))
    overrides = {f"agent.a{i}.policy": always(i + 2) for i in (0, 1)}
    overrides["agent.a1.isolation"] = isolation
    run = cb.run(uneven(tmp_path, sections), overrides=overrides, progress=False)
    actions = {node: set(rows.action) for node, rows in run.timeline.groupby("node")}
    assert actions == {"n[0]": {2}, "n[1]": {3}}
    with pytest.raises(cb.ScenarioError, match="Give it again"):
        cb.run(recover_from=run)


def test_an_edit_of_a_class_is_noticed(tmp_path):
    scenario, same = uneven(tmp_path, ""), {"recover": True, "progress": False}
    for episodes in (1, 2):
        cb.run(scenario, "a", policy=always(0), episodes=episodes, **same)
    with pytest.raises(cb.UsageError, match="Always changed"):
        cb.run(scenario, "a", policy=always(1), episodes=3, **same)


def test_a_checksum_follows_code_and_values_but_not_lines():
    def checksum(text):
        exec(text, cell := {"__name__": "__main__"})  # noqa: S102
        return objects.GivenObject.of(cell["A"]).checksum

    cell = "RATE = {'a': 1}\ndef f(): return RATE\nclass A:\n def act(self, n=2): return [f()]"
    assert checksum(cell) == checksum(f"\n\nother = 3\n{cell}")
    edits = [("1", "2"), ("n=2", "n=3"), ("return RATE", "return -RATE"), ("[f()]", "f()")]
    assert len({checksum(cell), *(checksum(cell.replace(*edit)) for edit in edits)}) == 5


@pytest.mark.parametrize(
    ("held", "text"),
    [(threading.Lock(), "because of a variable"), (np.random.bytes(200_000), "it has over")],
    ids=["lock", "large"],
)
def test_a_class_that_cannot_leave_the_process_is_refused(tmp_path, held, text):
    overrides = {"agent.nodes.policy": always(held), "agent.nodes.isolation": "process"}
    with pytest.raises(cb.ScenarioError, match=text):
        cb.run(uneven(tmp_path), overrides=overrides, progress=False)
