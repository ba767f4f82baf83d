"""The scenario file, as people type and save it."""

import pickle

import pytest

import cosimbridge as cb
from cosimbridge.nodes import Pattern, natural_key

PLAIN = """[simulator]
kind = python
command = modèle.py --fast
timeout = 60s
[simulator.parameters]
*.rsu[*].name = "a # b; 50%"
ns3::Phy::Power = ${power=1,2}
[agent.Rsus]
nodes = rsu[0..3], car[*]
policy = actor-critic
share = yes
[agent.Rsus.options]
rate = 0.5
hidden = [8, 8]
word = plain text
[run]
episodes = 4
"""


def meaning(scenario):
    return scenario.simulator, scenario.agents, scenario.run, scenario.parameters


def load(folder, text, overrides=None, encoding="utf-8"):
    (path := folder / "s.ini").write_bytes(text.encode(encoding))
    return cb.Scenario.load(path, overrides)


def test_values_arrive_as_written(tmp_path):
    scenario = load(tmp_path, PLAIN)
    assert scenario.parameters == {
        "*.rsu[*].name": '"a # b; 50%"',
        "ns3::Phy::Power": "${power=1,2}",
    }
    assert scenario.agents[0].options == {"rate": 0.5, "hidden": [8, 8], "word": "plain text"}
    assert (scenario.simulator.command, scenario.simulator.timeout) == (("modèle.py", "--fast"), 60)
    assert pickle.loads(pickle.dumps(scenario)) == scenario  # noqa: S301
    assert meaning(cb.Scenario.from_dict(scenario.to_dict(), tmp_path)) == meaning(scenario)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_encodings_mean_the_same(tmp_path, encoding):
    other = load(tmp_path, PLAIN.replace("\n", "\r\n"), encoding=encoding)
    assert meaning(other) == meaning(load(tmp_path, PLAIN))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("word", ["plain", "ÅÄÖ", "µs", "§§§ €", "coding: cp1252 é"])
def test_a_short_file_with_odd_signs_is_not_misread(tmp_path, encoding, word):
    text = f"[simulator]\nkind=external\n[simulator.parameters]\n**.a[*]={word}\n"
    assert load(tmp_path, text, encoding=encoding).parameters == {"**.a[*]": word}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r"),
        ("\n", "   # a comment\n\t  "),
        ("\n", " ; a comment\n\n"),
        ("[simulator]\nkind = python", "[ SIMULATOR ]\nKind=Python"),
        ("[agent.Rsus.options]", "[Agent.RSUS.Options]"),
        ("actor-critic", '"Actor-Critic"'),
        ("yes", "TRUE"),
        ("60s", "60 s"),
        ("60s", "1min"),
        ("60s", "'60'"),
        (", car", ", \\\n    car"),
        (" --fast", "\u00a0--fast"),
        (" = ", "\u00a0=\u00a0"),
    ],
)
def test_spellings_mean_the_same(tmp_path, old, new):
    assert meaning(load(tmp_path, PLAIN.replace(old, new))) == meaning(load(tmp_path, PLAIN))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("timeout", "timeuot", "line 4: .* no key timeuot; did you mean timeout"),
        ("[run]", "[rnu]", r"line 16: there is no section \[rnu\]; did you mean run"),
        ("episodes = 4", "episodes = 4\nEpisodes = 5", "line 18: episodes is set twice.*line 17"),
        ("0.5", "0,5", "line 13: .*comma in a number is ambiguous"),
        ("60s", "1m", "line 4: .*expected a time"),
        ("episodes = 4", "episodes = 4.5", "line 17: .*whole number"),
        ('50%"', "50%", 'line 6: a " is not closed'),
        ("--fast", "&& ls", "line 3: .*no shell runs this"),
        ("rsu[0..3]", "rsu[3..0]", "line 9: .*runs backwards"),
        ("share = yes", "share", "line 11: expected `key = value`"),
        ("plain text", "“plain text”", "line 15: .*curly quotes"),
    ],
)
def test_what_is_wrong_or_ambiguous_gets_its_line_and_cause(tmp_path, old, new, complaint):
    with pytest.raises(cb.ScenarioError, match=complaint):
        load(tmp_path, PLAIN.replace(old, new))


def test_an_override_goes_to_the_longest_section_that_fits(tmp_path):
    overrides = ["agent.rsus.options.rate=2", "simulator.parameters.*.x=1", "run.seed=3"]
    scenario = load(tmp_path, PLAIN, overrides)
    assert (scenario.agents[0].options["rate"], scenario.parameters["*.x"]) == (2, "1")
    assert scenario.run.seed == 3
    with pytest.raises(cb.ScenarioError, match="names no section"):
        load(tmp_path, PLAIN, ["agent.other.policy=random"])


@pytest.mark.parametrize(
    ("pattern", "yes", "no"),
    [
        ("rsu[*]", ["rsu[0]", "rsu[12]#2"], ["rsu0", "rsu[0].x"]),
        ("rsu[0..3]", ["rsu[0]", "rsu[3]"], ["rsu[4]", "rsu0"]),
        ("flow*, a", ["flow", "flow0.1", "a"], ["aflow"]),
        ("*, !rsu[1]", ["x.y", "rsu[2]"], ["rsu[1]"]),
    ],
)
def test_patterns(pattern, yes, no):
    assert list(filter(Pattern(pattern).matches, yes + no)) == yes


def test_nodes_sort_naturally():
    assert sorted(["rsu[10]", "rsu[2]", "car"], key=natural_key) == ["car", "rsu[2]", "rsu[10]"]
