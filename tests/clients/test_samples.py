"""With GymNodes in them, OMNeT++'s samples and INET's examples give their own figures."""

import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.stock_models import StockModel

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(1800),
    pytest.mark.usefixtures("sdk_home"),
    # The node gets no action, and some models have no event at which it could decide.
    pytest.mark.filterwarnings("ignore:.*made a decision"),
    pytest.mark.filterwarnings("ignore:with seed-.*every episode gets the same"),
    pytest.mark.filterwarnings("ignore:.*no host matches absent"),
]

SAMPLES = [
    "aloha", "canvas", "cqn", "dyna", "fifo", "histograms", "hypercube", "neddemo",
    "openstreetmap", "petrinets", "queueinglibext", "queuenet", "routing", "tictoc", "wiredphy",
]  # fmt: skip
# These need a database, a peer on a socket or OpenSceneGraph, or have nothing for Cmdenv to run.
OTHERS = [
    "database", "embedding", "embedding2", "osg-earth", "osg-indoor", "osg-intro",
    "osg-satellites", "queueinglib", "resultfiles", "sockets", "wizards",
]  # fmt: skip
INET_SEED, INET_EXAMPLES = 1, 20


def configs_of(folder):
    names = re.findall(r"^\[(?:Config )?([\w-]+)\]", (folder / "omnetpp.ini").read_text(), re.M)
    return [name for name in names if name != "General"] or ["General"]


def build(folder, options):
    """Unless it is built already."""
    if not any((folder / name).exists() for name in (folder.name, f"lib{folder.name}.so")):
        script = f"opp_makemake -f --deep -o {folder.name} {options} && make MODE=release"
        subprocess.run(script, shell=True, cwd=folder, check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def samples(tmp_path_factory, omnetpp_installed):
    """A copy of OMNeT++'s own, or of those in OMNETPP_SAMPLES."""
    if "Version: 6.1" not in subprocess.check_output(["opp_run", "-v"], text=True):
        pytest.skip("the list of samples is that of OMNeT++ 6.1")
    own = Path(shutil.which("opp_run")).resolve().parents[1] / "samples"
    assert {path.name for path in own.iterdir() if path.is_dir()} == {*SAMPLES, *OTHERS}
    source, folder = (
        Path(os.environ.get("OMNETPP_SAMPLES", own)),
        tmp_path_factory.mktemp("samples"),
    )
    for name in (*SAMPLES, "queueinglib"):
        shutil.copytree(source / name, folder / name, ignore=shutil.ignore_patterns("out"))
    build(folder / "queueinglib", "--make-so -pQUEUEING")
    return folder


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_of_omnetpp(samples, tmp_path, name):
    folder, command = samples / name, [f"./{name}"]
    if name == "queuenet":
        command = ["opp_run", "-l", "../queueinglib/queueinglib"]
    else:
        linked = "-I../queueinglib -L../queueinglib -lqueueinglib"
        build(folder, linked if name == "queueinglibext" else "")
    compared = 0
    for number, config in enumerate(configs_of(folder)):
        model = StockModel(folder, config, command, tmp_path / config)
        if model.run_alone(200, warm_up=number % 2):
            print(name, config, "results, metrics, decisions:", *model.compare())
            compared += 1
        else:
            assert re.search("prompt|interactive|stands still", model.output), model.output
            print(name, config, "asks for input, or never ends")
    assert compared


def test_examples_of_inet(inet_installed, tmp_path, subtests):
    """One config of each. Those that do not run alone, as a feature is off, are passed over."""
    dice, source = random.Random(INET_SEED), inet_installed / "examples"
    examples = sorted(path.parent.relative_to(source) for path in source.rglob("omnetpp.ini"))
    # These would use the machine's own network.
    examples = [example for example in examples if example.parts[0] != "emulation"]
    off = (inet_installed / ".nedexclusions").read_text().split()
    off = ";".join(package for package in off if not package.startswith("inet.examples"))
    command = [
        "opp_run",
        "-l",
        inet_installed / "src/INET",
        "-n",
        f".;{inet_installed}/src",
        "-x",
        off,
    ]
    compared = 0
    for number, example in enumerate(dice.sample(examples, len(examples))):
        folder = shutil.copytree(source / example, tmp_path / str(number) / example.name)
        (folder / "package.ned").write_text(f"package inet.examples.{'.'.join(example.parts)};\n")
        config = dice.choice(configs_of(folder))
        model = StockModel(folder, config, command, folder.parent / "out")
        if not model.run_alone(20, warm_up=compared % 2):
            print(example, config, "does not run alone:", re.findall("Error.*", model.output))
            continue
        with subtests.test(f"{example} {config}"):
            print(example, config, "results, metrics, decisions:", *model.compare())
        if (compared := compared + 1) == INET_EXAMPLES:
            break
    assert compared == INET_EXAMPLES
