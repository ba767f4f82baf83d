"""Which host of an OMNeT++ network is which node."""

import pytest
from support.agents import play_group

import cosimbridge as cb

pytestmark = [
    pytest.mark.long,
    pytest.mark.timeout(400),
    pytest.mark.filterwarnings("ignore:.*metric broken"),
]

ONE_AREA = {"*.area[1].**.asks": "false"}


def steps_by_node(folder, parameters):
    simulator = {"kind": "omnetpp", "command": "build/model"}
    sections = {"simulator": simulator, "simulator.parameters": parameters}
    with cb.MasterEnv(cb.Scenario.from_dict(sections, folder), 0) as master:
        return {node: len(steps) - 1 for node, steps in play_group(master).items()}


def test_two_hosts_of_one_name_are_refused_and_the_cure_makes_them_two_nodes(areas):
    with pytest.raises(cb.SimulatorError, match=r"Areas.area\[1\].host\[0\].*\*\*.pathIds = true"):
        steps_by_node(areas, {})
    hosts = [f"area[{a}].host[{h}]" for a in (0, 1) for h in (0, 1)]
    assert steps_by_node(areas, {"**.pathIds": "true"}) == dict.fromkeys(["server", *hosts], 4)


def test_a_name_stays_while_one_host_uses_it_and_outlives_its_namesake(areas):
    steps = steps_by_node(areas, ONE_AREA | {"*.clerk.deletes": '"^.area[1].host[0]"'})
    assert steps == {"server": 4, "host[0]": 4, "host[1]": 4}


def test_hosts_that_are_not_marked_as_such_are_refused(areas):
    said = r"other\[1\].app would both be the node area\[0\]; put @networkNode"
    with pytest.raises(cb.SimulatorError, match=said):
        steps_by_node(areas, ONE_AREA | {"*.area[0].unmarked": "2"})
