"""The page of recipes, and the scenario on congestion control."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import native
from support.agents import WITH_DAEMON
from support.cli import rows
from support.confined import run_confined
from support.controls import node_lines, play_plan
from support.pages import SHELL, changed, commands, shell

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800), pytest.mark.usefixtures("sdk_home")]

#: In the order of the page.
RECIPES = {
    "window": "inet/redmarker",
    "queue": "inet/redmarker",
    "contention": "wireless/throughput",
    "power": "veins",
}
ROUTERS = """
import inet.networklayer.configurator.ipv4.Ipv4NetworkConfigurator;
import inet.node.aodv.AodvRouter;
import inet.physicallayer.wireless.ieee80211.packetlevel.Ieee80211ScalarRadioMedium;
network Air {
    submodules:
        configurator: Ipv4NetworkConfigurator { addStaticRoutes = false; }
        radioMedium: Ieee80211ScalarRadioMedium;
        sender: AodvRouter;
        sink: AodvRouter;
}
"""


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_gives_an_exported_policy(request, tmp_path, monkeypatch, examples, recipe):
    scenario, console, *configs = examples
    config = dict(zip(RECIPES, configs, strict=True))[recipe]
    assert len((scenario + config).splitlines()) <= 20
    root = request.getfixturevalue("veins_installed" if recipe == "power" else "inet_installed")
    folder = shutil.copytree(root / "examples" / RECIPES[recipe], tmp_path / "example")
    with (folder / "omnetpp.ini").open("a") as file:
        file.write(f"\n{config}")
    (folder / "scenario.ini").write_text(scenario)
    short = changed(commands(console), {"episodes 30": "episodes 1", "episodes=5": "episodes=1"})
    # The export ends with a command that plays the policy with no Python.
    script = f"{short} > exported\ntail -n 1 exported | bash > played 2>&1"
    words = ["env", *map("=".join, native.HOME.items()), *SHELL, script]
    if recipe == "power":
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
        words = [sys.executable, "-c", WITH_DAEMON, root / "bin/veins_launchd", *words]
    run_confined(words, cwd=folder, timeout=1500)

    returns = {}
    for row in rows(folder / "trained"):
        if row["baseline"].startswith("constant"):
            returns[row["baseline"]] = returns.get(row["baseline"], 0) + float(row["return"])
    assert len(set(returns.values())) == len(returns) >= 4
    took = re.search(r"policy.cosim took (\d+) of (\d+)", (folder / "played").read_text())
    assert int(took[1]) == int(took[2]) > 30


def test_a_control_of_ones_own_acts(inet_installed, tmp_path, examples):
    code, build = examples
    ini = (Path(__file__).with_name("controls") / "inet/omnetpp.ini").read_text()
    (tmp_path / "omnetpp.ini").write_text(changed(ini, {"= Air": "= Air\nload-libs = ./own"}))
    (tmp_path / "Air.ned").write_text(ROUTERS)
    (tmp_path / "own.cc").write_text(code)
    subprocess.run([*SHELL, commands(build)], cwd=tmp_path, check=True)
    # Each packet of UDP that is not the application's asks for a route.
    seen = ["count(udp.packetSent) - count(app[0].packetSent)", "aodv.activeRouteTimeout"]
    lines = node_lines("sender", seen, '{"aodv.activeRouteTimeout": [20s, 1s]}', "100s")
    lines |= {"sim-time-limit": "300s", "*.sender.app[0].sendInterval": "4s"}
    requests, timeout = np.array(play_plan(tmp_path, lines, [0, 1])["sender"]).T
    assert timeout.tolist() == [3, 20, 1]
    assert requests[1] <= 1 < 8 <= requests[2]


def test_the_learned_window_fills_the_link_with_a_short_queue(inet_installed, tmp_path, examples):
    init, benchmark = examples[0].splitlines()
    shell(tmp_path, init)
    plan = tmp_path / "mine/benchmark.ini"
    two_methods = plan.read_text().partition("[method.reno]")[0]
    plan.write_text(changed(two_methods, {"211..215": "1"}))
    shell(tmp_path, f"{benchmark} --no-report --set run.episodes=20 --set run.test_episodes=5")
    results = json.loads((tmp_path / "runs/mine/summary.json").read_text())["results"]
    figures = {r["method"]: r["figures"] for r in results if not r["condition"]}
    learned, newreno = figures["learned"], figures["newreno"]
    assert learned["linkShare"]["mean"] > 0.85
    assert learned["queueDelay"]["mean"] < 0.5 * newreno["queueDelay"]["mean"]
