"""[condition.NAME], and the keys of [run] that list conditions."""

from collections import Counter
from collections.abc import Mapping, Sequence

from cosimbridge.errors import ScenarioError, suggest
from cosimbridge.settings.omnetpp_ini import may_overlap
from cosimbridge.settings.run import RunSettings
from cosimbridge.settings.sections import PARAMETERS, Sections, put_parameters
from cosimbridge.settings.syntax import Section

PHASES = ("train", "eval", "test")

# The other keys of [simulator] set up what all episodes of a master share.
_PER_EPISODE = ("command", "ini", "config", "run", "timeout", "stop_timeout")


def apply_condition(sections: Sections, condition: Section, known: Sequence[str]) -> Sections:
    """[simulator] and its parameters under a condition. `known` are the keys of its kind."""
    simulator = Section(condition.origin, dict(sections["simulator"].values))
    given = {}
    for target, value in condition.values.items():
        word = target.removeprefix("simulator.")
        if target.startswith(f"{PARAMETERS}."):
            given[target.removeprefix(f"{PARAMETERS}.")] = value
        elif word == target or word not in known:
            usable = [f"simulator.{key}" for key in known if key in _PER_EPISODE]
            hint = suggest(target, [*usable, f"{PARAMETERS}.{word.removeprefix('parameters.')}"])
            raise ScenarioError(
                f"{value.origin}: a condition holds overrides of simulator.KEY and "
                f"{PARAMETERS}.KEY, and {target} is none; {hint}"
            )
        elif word not in _PER_EPISODE:
            raise ScenarioError(
                f"{value.origin}: {target} cannot differ between episodes; set it in [simulator]"
            )
        else:
            simulator.values[word] = value
    shared = sections.get(PARAMETERS, Section(condition.origin))
    varied = {"simulator": simulator, PARAMETERS: Section(shared.origin, dict(shared.values))}
    put_parameters(varied, PARAMETERS, given)
    return varied


def refuse_hidden_overrides(sections: Sections) -> None:
    """A condition beats [simulator], even where --set has changed that."""
    conditions = {name: s for name, s in sections.items() if name.startswith("condition.")}
    for name in sections.keys() & {"simulator", PARAMETERS}:
        for word, value in sections[name].values.items():
            target = f"{name}.{word}"
            if value.origin.lower() != f"the override of {target}".lower():
                continue
            hiding = [
                title
                for title, section in conditions.items()
                if any(may_overlap(target, key) for key in section.values)
            ]
            if hiding:
                raise ScenarioError(
                    f"{value.origin} loses to a line in [{'], ['.join(hiding)}]; to change it "
                    f"there, override {hiding[0]}.{target}"
                )


def choose_conditions(
    run: RunSettings, known: Mapping[str, Sequence[str]]
) -> dict[str, tuple[str, ...]]:
    """The conditions of each phase. `known` has those that each name stands for."""
    chosen = tuple(dict.fromkeys(name for names in known.values() for name in names))
    phases = {}
    for phase in PHASES:
        listed: list[str] = []
        for name in getattr(run, f"{phase}_on"):
            if (found := find_name(name, known)) is None:
                raise ScenarioError(
                    f"{phase}_on in [run]: there is no condition {name}; {suggest(name, known)}"
                )
            listed += known[found]
        if twice := next((name for name, count in Counter(listed).items() if count > 1), None):
            raise ScenarioError(f"{phase}_on in [run] has the condition {twice} twice")
        chosen = phases[phase] = tuple(listed) or chosen
    return phases


def find_name(name: str, known: Mapping[str, object]) -> str | None:
    """The known spelling of a name that may be in another letter case."""
    return name if name in known else next((k for k in known if k.lower() == name.lower()), None)
