"""The public serpentine-env scenario: its recording, and the simulation where it is built."""

import os
from pathlib import Path

import pytest

import cosimbridge as cb
from cosimbridge.adapters.veins_gym import VeinsEnv

RECORDING = Path(__file__).resolve().parents[3] / "shared/data/serpentine.requests.b64.gz"
CHECKOUT = os.environ.get("COSIM_TEST_SERPENTINE")

live = pytest.mark.skipif(
    not CHECKOUT, reason="COSIM_TEST_SERPENTINE names no built checkout of serpentine-env"
)


def steps_and_return(env):
    """As the recording was made: seed 0, and the n-th action is n % 8."""
    env.reset(seed=0)
    rewards, over = [], False
    while not over:
        _, reward, terminated, truncated, _ = env.step(len(rewards) % 8)
        rewards.append(reward)
        over = terminated or truncated
    return len(rewards), round(sum(rewards), 2)


@pytest.mark.skipif(not RECORDING.exists(), reason="../shared/data holds no recording")
def test_the_recording_replays_to_what_veins_gym_counts(simulation):
    env = simulation.env(f"""
        import base64, gzip
        replies = [send(base64.b64decode(line)) for line in gzip.open({str(RECORDING)!r})]
        note([reply.SerializeToString().hex() for reply in replies[1:-1]])
    """)
    assert steps_and_return(env) == (3679, 2494.34)
    # Field 4 holds field 3, which holds field 1 unless that is zero.
    actions = ["22021a00", *(f"22041a0208{n:02x}" for n in range(1, 8))]
    assert simulation.notes == [[actions[n % 8] for n in range(3679)]]


def serpentine(tmp_path, **options):
    options = {"--result-dir": tmp_path, "--cmdenv-express-mode": "true", **options}
    return VeinsEnv(Path(CHECKOUT) / "scenario", veins_kwargs=options)


@live
@pytest.mark.timeout(600)
def test_the_simulation_gives_the_same_after_an_episode_that_was_given_up(tmp_path):
    with serpentine(tmp_path) as env:
        env.reset(seed=2**31 - 1)
        env.step(7)
        assert steps_and_return(env) == (3679, 2494.34)


@live
def test_its_abort_at_the_time_limit_is_reported(tmp_path):
    report = pytest.raises(cb.SimulatorError, match=r"(?s)killed by SIGABRT.*Its last output")
    with serpentine(tmp_path, **{"--sim-time-limit": "30s"}) as env, report:
        steps_and_return(env)
