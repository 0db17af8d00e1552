"""The malfunction generators in a Flatland pickle, and closed track."""

from typing import Any

import numpy as np

from wayside_envs.errors import InputError
from wayside_envs.rail.files.pickles import Instance
from wayside_envs.rail.files.values import cells, inside, items, mapping, number, shown, text, whole, wrong
from wayside_envs.rail.scenario import Closure, Malfunctions, RandomState

SEVERAL = "flatland.core.effects_generator.MultiEffectsGeneratorWrapped"
BREAKDOWNS = "flatland.envs.malfunction_effects_generators.MalfunctionEffectsGenerator"
DEPARTURE_DELAYS = "flatland.envs.malfunction_effects_generators.IntermediateStopMalfunctionEffectsGenerator"
CONDITIONAL = "flatland.envs.malfunction_effects_generators.ConditionalMalfunctionEffectsGenerator"
ON_MAP = {"condition_pkg": "flatland.envs.malfunction_effects_generators", "condition_cls": "on_map_state_condition"}
SCHEDULED = "scenario_generator.flatland_integration.malfunctions.ScheduledMalfunctionEffectsGenerator"
"""From the repository flatland-scenarios, which also has the drawing tool."""
WITHOUT_EFFECT = (
    "flatland.core.effects_generator.EffectsGenerator",
    "flatland.envs.record_steps_effects_generator.RecordStepsEffectsGenerator",
)
PARAMETERS = ("malfunction_rate", "min_duration", "max_duration")
_CONDITIONS = ("max_num_malfunctions", *ON_MAP)
_BLOCK = ("malfunction_cached_random_state", "malfunction_rand_idx", "malfunction_cached_rand")


def malfunctions(saved: dict[str, Any]) -> list[Malfunctions]:
    """In the order in which they draw."""
    if saved.get("effects_generator") is not None:
        return _generators(saved["effects_generator"])
    match saved.get("malfunction"):
        case Instance(args=(float(), int(), int())) as parameters:
            return [_breakdowns(parameters, saved)]
        case None | Instance(args=(_, _, _)):  # Flatland ignores parameters of any other types.
            return []
        case other:
            raise wrong("malfunction", other, "Flatland's MalfunctionProcessData")


def random_state(value: object, what: str) -> RandomState | None:
    if value is None:
        return None
    match value:
        case {"bit_generator": kind, "state": {"key": key, "pos": position}}:
            return random_state((kind, key, position), what)
        case (str("MT19937"), key, position, *_):
            words = [whole(word, f"a word of {what}") for word in items(key, f"the key of {what}", 624)]
            position = whole(position, f"the position of {what}")
            # From a key of zeros the generator gives only zeros.
            if min(words) >= 0 and max(words) < 2**32 and any(words[1:]) and 0 <= position <= 624:
                return RandomState(np.array(words, np.uint32), position)
    raise InputError(f"{what} is not a state of NumPy's MT19937")


def _generators(value: object) -> list[Malfunctions]:
    state = mapping(value, "an effects generator")
    name = text(state.get("cls"), "the class of an effects generator")
    if name in WITHOUT_EFFECT:
        return []
    if name not in (SEVERAL, BREAKDOWNS, DEPARTURE_DELAYS, CONDITIONAL, SCHEDULED):
        raise InputError(f"the effects generator {shown(name)} is not modelled")
    specs = mapping(state.get("specs", {}), "the specs of an effects generator")
    args = items(specs.get("args", ()), "the args of an effects generator")
    if name == SEVERAL:
        return [source for part in args for source in _generators(part)]
    if args:
        raise InputError(f"positional arguments to {name} are not modelled")
    settings = mapping(specs.get("kwargs", {}), "the kwargs of an effects generator")
    if name == SCHEDULED:
        refuse_others(settings, "malfunctions")
        what = "a scheduled breakdown"
        listed = items(settings.get("malfunctions") or (), "the scheduled breakdowns")
        return [Malfunctions.scheduled(*(whole(part, what) for part in items(entry, what, 3))) for entry in listed]
    if name == BREAKDOWNS:
        refuse_others(settings, "param_malfunction_gen", *_BLOCK)
        return [_breakdowns(settings.get("param_malfunction_gen"), settings)]
    refuse_others(settings, *PARAMETERS, "earliest_malfunction", *(_CONDITIONS if name == CONDITIONAL else ()))
    earliest = settings.get("earliest_malfunction")
    earliest = 0 if earliest is None else whole(earliest, "earliest_malfunction")
    if name == CONDITIONAL:
        return [_conditional(settings)._replace(earliest=earliest)]
    return [_with_parameters(dict.fromkeys(PARAMETERS, 0) | settings)._replace(at_stops=True, earliest=earliest)]


def _conditional(settings: dict[str, Any]) -> Malfunctions:
    condition = {key: text(settings[key], key) for key in ON_MAP if settings.get(key) is not None}
    if condition and condition != ON_MAP:
        name = shown(".".join(condition.values()))
        raise InputError(
            f"the breakdown condition {name} is code, which is not modelled; only on_map_state_condition is"
        )
    most = settings.get("max_num_malfunctions")
    most = None if most is None else max(whole(most, "max_num_malfunctions"), 0)
    return _with_parameters(settings)._replace(is_conditional=True, on_map=bool(condition), most=most)


def closures(content: dict[str, Any]) -> list[Closure]:
    """A section of our own, which Flatland passes over."""
    found = []
    for index, entry in enumerate(() if content.get("closures") is None else items(content["closures"], "closures")):
        with inside(f"closure {index}"):
            fields = mapping(entry, "it")
            steps = (whole(fields.get(key), key) for key in ("first_step", "last_step"))
            found.append(Closure(tuple(sorted(cells(fields.get("cells"), "cells"))), *steps))
    return found


def _breakdowns(parameters: object, settings: dict[str, Any]) -> Malfunctions:
    if parameters is None:
        return Malfunctions(0.0, 0, 0)
    if isinstance(parameters, Instance):
        parameters = dict(zip(PARAMETERS, parameters.args, strict=False))
    parameters = mapping(parameters, "param_malfunction_gen")
    refuse_others(parameters, *PARAMETERS)
    state, index, draws = map(settings.get, _BLOCK)
    if draws is not None and state is None:
        raise InputError("malfunction_cached_rand, a stored block of draws from an old Flatland, is not modelled")
    return _with_parameters(parameters)._replace(
        block_state=random_state(state, "malfunction_cached_random_state"),
        block_index=0 if index is None else whole(index, "malfunction_rand_idx"),
    )


def _with_parameters(parameters: dict[str, Any]) -> Malfunctions:
    return Malfunctions(
        float(number(parameters.get("malfunction_rate"), "malfunction_rate")),
        whole(parameters.get("min_duration"), "min_duration"),
        whole(parameters.get("max_duration"), "max_duration"),
    )


def refuse_others(settings: dict[str, Any], *known: str) -> None:
    for key in settings:
        if key not in known:
            raise InputError(f"the malfunction setting {shown(key)} is not modelled")
