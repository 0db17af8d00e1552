"""Python's `random.Random` and `round`, compiled to the last bit: an episode depends on both."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.twister import next_word


@inline
def next_fraction(twister: Record) -> float:
    """`Random.random()`."""
    high = next_word(twister) >> 5
    return (high * 2.0**26 + (next_word(twister) >> 6)) / 2.0**53


@kernel
def next_below(twister: Record, count: int) -> int:
    """`Random.randrange(count)`, which `choice` and `randint` use. It draws even if there is only one outcome."""
    bits = 0
    while count >> bits:
        bits += 1
    while True:
        drawn = next_word(twister) >> (32 - bits)
        if drawn < count:
            return drawn


@kernel
def rounded(value: float, scale: float) -> float:
    """`round(value, 2)` for a scale of 100, and so on."""
    scaled = value * scale
    if abs(np.rint(scaled) - scaled) == 0.5:
        # The product may only have been rounded onto the tie. Dekker's split gives its exact error.
        spread = value * (2.0**27 + 1)
        high = spread - (spread - value)
        scaled += np.sign(high * scale - scaled + (value - high) * scale) / 4
    return np.rint(scaled) / scale
