"""cosim check"""

from pathlib import Path

import click

from cosimbridge.cli import _options as shared
from cosimbridge.errors import UsageError
from cosimbridge.onboarding.check import check
from cosimbridge.onboarding.check_rounds import NETWORK_KEYS
from cosimbridge.scenario import open_scenario

_USED = ("simulator.", "condition.", "run.seed", "run.train_on", "run.eval_on", "run.test_on")


@click.command()
@click.argument("scenario", type=shared.PATH)
@shared.overrides
@shared.config
@shared.seed
@click.option("--decisions", type=click.IntRange(1), default=100_000, show_default=True,
              help="Stop each episode after this many decisions.")  # fmt: skip
def command(
    scenario: Path, overrides: tuple[str, ...], config: str | None, seed: int | None, decisions: int
) -> int:
    """Find mistakes in a model before you train.

    It plays a few episodes with random actions, or a few rounds in place of a task. It exits with
    status 1 if it finds a problem.
    """
    opened = open_scenario(scenario, overrides, config=config)
    source = click.get_current_context().get_parameter_source("decisions")
    if opened.is_supervised and source != click.core.ParameterSource.DEFAULT:
        raise UsageError("--decisions has no effect, since a run with a task has none")
    used = (*_USED, *(f"federation.{key}" for key in NETWORK_KEYS if opened.is_supervised))
    for key in (text.partition("=")[0].strip() for text in overrides):
        if not key.lower().startswith(used):
            how = "a stand-in task" if opened.is_supervised else "random actions, with no agents"
            raise UsageError(f"{key} has no effect, since `cosim check` plays {how}")
    return 0 if check(opened, seed, decisions) else 1
