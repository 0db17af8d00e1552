"""The units that a header can name. Load is in tonnes, unless it is counted in TEU or containers."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import NamedTuple

TONNES, TEU, CONTAINERS = "tonnes", "TEU", "containers"
TONNES_A_UNIT = {TONNES: 1.0, TEU: 10.0, CONTAINERS: 20.0}
"""Assumed, for estimating cost and carbon from a distance."""


class Measure(Enum):
    """With the units to suggest."""

    LOAD = "t, kg, lb, TEU or containers"
    PRICE = "a currency per t, kg, lb, TEU or container"
    CARBON = "g, kg or t, per t, kg, lb, TEU or container"
    LENGTH = "km, miles or nm"
    TIME = "minutes, hours, days or weeks"


class Unit(NamedTuple):
    factor: float = 1.0
    """To tonnes, kilometres, hours and kilograms of CO2."""
    load: str | None = None
    """What it counts load in, if it says."""
    label: str | None = None
    """Of a load, as a plan shows it."""


def _spelt(units: Mapping[str, Unit]) -> dict[str, Unit]:
    return {word + ending: unit for words, unit in units.items() for word in words.split() for ending in ("", "s")}


_LOADS = _spelt(
    {
        "t tonne mt metricton metrictonne": Unit(1, TONNES, TONNES),
        "kg kilo kilogram kilogramme": Unit(1e-3, TONNES, "kg"),
        "lb pound": Unit(0.45359237e-3, TONNES, "lb"),
        "shortton": Unit(0.90718474, TONNES, "short tons"),
        "teu": Unit(1, TEU, TEU),
        "container box boxe cntr": Unit(1, CONTAINERS, CONTAINERS),
    }
)
_EMITTED = _spelt({"g gram": Unit(1e-3), "kg kilogram": Unit(), "t tonne": Unit(1e3), "lb": Unit(0.45359237)})
_PLAIN = {
    Measure.LOAD: _LOADS,
    Measure.LENGTH: _spelt(
        {"km kilometre kilometer": Unit(), "mi mile": Unit(1.609344), "nm nmi nauticalmile": Unit(1.852)}
    ),
    Measure.TIME: _spelt(
        {"min minute": Unit(1 / 60), "h hr hour hhmm": Unit(), "d day": Unit(24), "w wk week": Unit(168)}
    ),
}
_MONEY = "eur euro euros usd dollars gbp chf cny rmb jpy inr cad aud sek nok dkk pln czk huf brl mxn zar sgd".split()  # noqa: SIM905


def unit_of(measure: Measure | None, words: Sequence[str]) -> Unit | None:
    """None if the words are no unit of that measure."""
    words = [word for word in words if word != "in" and not (measure == Measure.CARBON and word in ("co2", "co2e"))]
    if measure == Measure.PRICE:
        words = [word for word in words if word not in _MONEY]
    if not words:
        return Unit()
    above, _, below = "".join("/" if word == "per" else word for word in words).partition("/")
    if measure not in (Measure.PRICE, Measure.CARBON):
        return _PLAIN[measure].get(above) if measure and (not below or below == "shift") else None
    if measure == Measure.PRICE:
        amount, load = (None if above else Unit(), _LOADS.get(below)) if below else (Unit(), _LOADS.get(above))
    else:
        amount, load = _EMITTED.get(above) if above else Unit(), _LOADS.get(below) if below else Unit()
    return amount and load and Unit(amount.factor / load.factor, load.load)


def currency_in(words: Sequence[str]) -> str | None:
    word = next((word for word in words if word in _MONEY), None)
    return word and {"euro": "EUR", "euros": "EUR", "dollars": "USD"}.get(word, word.upper())
