"""Holds OMNeT++'s result files against the run's tables."""

import pytest


def assert_agreement(run):
    """Every return and every figure of a metric is a scalar, and there is no other of ours."""
    expected = {(r["episode"], r["node"], "reward:sum"): r["return"] for r in _rows(run.episodes)}
    for row in _rows(run.metrics):
        name = "reward metric" if row["name"] == "reward" else row["name"]
        for mode in ("count", "mean", "sum", "min", "max", "last"):
            expected[row["episode"], row["node"], f"{name}:{mode}"] = row[mode]
    ours = run.scalars[run.scalars["name"].str.match("gym:(?!reward:(?!sum))")]
    found = {(r["episode"], r["node"], r["name"][4:]): r["value"] for r in _rows(ours)}
    assert len(found) == len(ours) > 0
    assert found == pytest.approx(expected, rel=1e-12, abs=1e-12)


def _rows(table):
    return table.to_dict("records")
