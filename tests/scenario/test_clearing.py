"""An override with no value."""

import pytest
from support.cli import LEARNERS, write_scenario

import cosimbridge as cb

REST = """
[simulator.parameters]
name = a
[run]
baselines = random
[federation]
strategy = fedadam
[federation.options]
eta = 0.1
[condition.a]
simulator.timeout = 5s
"""


@pytest.fixture
def load(tmp_path):
    path = write_scenario(tmp_path, LEARNERS + REST)
    return lambda overrides: cb.Scenario.load(path, overrides)


@pytest.mark.parametrize(
    "overrides",
    [["run.baselines="], ["RUN.Baselines = "], {"run.baselines": ""}, {"run.baselines": []}],
)
def test_a_cleared_key_has_its_default(load, overrides):
    scenario = load(overrides)
    assert scenario.run.baselines == ()
    assert scenario.to_dict()["run"] == {}


def test_options_conditions_and_whole_sections_can_be_cleared(load):
    assert load(["agent.nodes.options.batch_size="]).agents[0].options == {}
    assert load(["condition.a.simulator.timeout="]).to_dict()["condition.a"] == {}
    assert load(["agent.nodes.options="] * 2).agents[0].options == {}
    assert load(["federation="]).federation is None
    assert load(["run.seed="]).run.seed is None
    assert load(["agent.nodes="]).agents == ()
    assert load(["simulator.parameters=", "simulator.parameters.b=1"]).parameters == {"b": "1"}


def test_the_last_override_wins(load):
    assert load(["run.baselines=", "run.baselines=constant"]).run.baselines == ("constant",)
    assert load(["run.baselines=constant", "run.baselines="]).run.baselines == ()


def test_an_empty_parameter_still_reaches_the_model(load):
    assert load(["simulator.parameters.name="]).parameters == {"name": ""}


@pytest.mark.parametrize(
    ("override", "text"),
    [
        ("run.baseline=", "did you mean baselines"),
        ("simulator.timout=", "did you mean timeout"),
        ("agent.nodes.policy=", "needs the key policy"),
        ("federaton=", "did you mean federation"),
    ],
)
def test_a_wrong_one_is_refused(load, override, text):
    with pytest.raises(cb.ScenarioError, match=text):
        load([override])


def test_clearing_an_option_that_is_not_set_is_refused(load):
    with pytest.raises(cb.ScenarioError, match="no batchsize to clear"):
        load(["agent.nodes.options.batchsize="])
