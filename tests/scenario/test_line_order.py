"""Which of two OMNeT++ lines wins: across layers, and in stored runs."""

import itertools
import json
import re

import pytest

import cosimbridge as cb
from cosimbridge.settings.omnetpp_ini import key_matches, may_overlap
from cosimbridge.store.folder import read_record, stored_scenario
from cosimbridge.store.keys import changed_keys
from cosimbridge.sweeps.plan import read_plan

P = "simulator.parameters."


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("*.rsu[*].x", "*.car[*].x", False),
        ("*.rsu[*].x", "**.rsu[2].x", True),
        ("*.a[0..3].x", "*.a[4..].x", False),
        ("*.a[..3].x", "**.a[12].x", False),
        ("*.a[3..12].x", "**.a[12].x", True),
        ("*.a[0..3].b[7].x", "*.a[*].b[5..9].*", True),
        ("*.a{1..20}.x", "*.a12.x", True),
        ("*.a{1..20}.x", "*.ab.x", False),
        ("*.{a-c}ü.x", "*.bü.x", True),
    ],
)
def test_keys_overlap_only_if_a_name_matches_both(one, other, expected):
    assert may_overlap(one, other) is may_overlap(other, one) is expected


@pytest.mark.parametrize(
    ("key", "matched", "others"),
    [
        ("s{2..11}", "s2 s11 s02", "s1 s12 s"),
        ("s{..1}0", "", "s10 s0"),  # A range takes all digits.
        ("s[1..].x", "s[1].x s[20].x", "s[0].x s1.x"),
        ("s[01]", "s[01]", "s0 s1"),
        ("s{a-c7}{^x}", "sby s7.", "sdy sbx sb"),
        ("*.x?", "a.x1 .xy", "a.b.x1 a.x."),
        ("**x\\*", "a.b.x*", "a.xy"),
    ],
)
def test_a_key_matches_as_in_omnetpp(key, matched, others):
    names = f"{matched} {others}".split()
    assert [name for name in names if key_matches(key, name)] == matched.split()


def test_overlap_agrees_with_trying_all_short_names():
    wild = {"**": ".*", "*": "[^.]*", "?": "[^.]", ".": r"\.", "a": "a", "b": "b"}
    names = ["".join(name) for n in range(6) for name in itertools.product("ab.", repeat=n)]
    matches = {}
    for parts in itertools.product(wild, repeat=3):
        if not re.search(r"\* \*|\. \.", " ".join(parts)):
            pattern = re.compile("".join(map(wild.get, parts)))
            matches["".join(parts)] = set(filter(pattern.fullmatch, names))
    for one, other in itertools.combinations(matches, 2):
        assert may_overlap(one, other) is bool(matches[one] & matches[other]), (one, other)


def test_each_layer_of_a_benchmark_beats_the_one_before(tmp_path):
    (tmp_path / "s.ini").write_text("[simulator]\nkind = omnetpp\n[simulator.parameters]\n**.x = 0")
    (tmp_path / "b.ini").write_text(
        f"[benchmark]\nscenarios = s.ini\nseeds = 0\n"
        f"[set]\n{P}*.a.x = 1\n{P}*.*.x = 1\n{P}*.y = 1\n"
        f"[method.m]\n{P}*.b.x = 2\n{P}*.y = 2\n[sweep]\n{P}*.c.x = 3"
    )
    with pytest.raises(cb.ScenarioError, match=r"line 12: \S+c\.x has no effect"):
        read_plan(tmp_path / "b.ini", [f"{P}**.c.x=4"])
    plan = read_plan(tmp_path / "b.ini", [f"{P}net.c.x=4"])
    (planned,) = plan.runs
    lines = " ".join(map("=".join, planned.scenario.parameters.items()))
    assert lines == "net.c.x=4 *.c.x=3 *.b.x=2 *.y=2 *.a.x=1 *.*.x=1 **.x=0"
    (warning,) = plan.warnings
    assert f"{P}*.c.x loses to {P}net.c.x" in warning


@pytest.mark.parametrize(("kind", "dashes"), [("omnetpp", ""), ('"Veins-Gym"', "--")])
def test_a_run_without_checksums_keeps_the_order_that_it_played(tmp_path, kind, dashes):
    lines = {"*.z": "1", "*.road.x": "4", "*.*.x": "5", f"{dashes}**.x": "9"}
    sections = {"simulator": {"kind": kind}, "simulator.parameters": lines}
    old = {"format": 1, "name": "s", "scenario_folder": ".", "scenario": sections}
    old |= {"mode": "train", "status": "finished"}
    (tmp_path / "run.json").write_text(json.dumps(old))
    stored = stored_scenario(tmp_path)
    assert list(stored.parameters.values()) == ["9", "5", "4", "1"]
    as_written = cb.Scenario.from_dict(sections)
    as_set = as_written._with([f"{P}{dashes}**.x=9"])
    for record in read_record(tmp_path), old | {"files": {}, "scenario": stored.to_dict()}:
        assert changed_keys(record, stored) == changed_keys(record, as_set) == {}
        assert ("**.x", "*.road.x") in changed_keys(record, as_written).values()
    (tmp_path / "run.json").write_text(json.dumps(old | {"files": {}}))
    assert list(stored_scenario(tmp_path).parameters) == list(lines)
