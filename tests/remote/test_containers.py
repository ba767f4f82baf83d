"""The Dockerfiles and the compose file."""

import shutil
import subprocess
import uuid

import pytest
from support.cli import ROOT, trained_and_random
from support.needs import need_program
from support.pages import copy_checkout, shell


def docker_answers(*words):
    return shutil.which("docker") and not subprocess.run(["docker", *words]).returncode


def test_the_compose_file_is_sound():
    has_plugin = docker_answers("compose", "version")
    compose = ["docker", "compose"] if has_plugin else [need_program("docker-compose")]
    said = subprocess.check_output(
        [*compose, "-f", ROOT / "docker/compose.yaml", "config"], text=True
    )
    assert "tcp://simulator:5600" in said


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_the_two_containers_train_the_highway(tmp_path, monkeypatch, examples):
    if not (docker_answers("compose", "version") and docker_answers("ps", "--quiet")):
        pytest.skip("it needs a Docker engine, and the plugin `docker compose`")
    (script,) = examples
    copy_checkout(tmp_path)
    monkeypatch.setenv("COMPOSE_PROJECT_NAME", f"cosim-test-{uuid.uuid4().hex}")
    try:
        shell(tmp_path, script)
    finally:
        down = ["docker", "compose", "-f", "docker/compose.yaml", "down", "--rmi", "local"]
        subprocess.run(down, cwd=tmp_path, check=True)
    (run,) = tmp_path.glob("docker/runs/*")
    trained, chance = trained_and_random(run)
    assert trained > chance
