"""NumPy's legacy random generator, MT19937, whose draws a Flatland file fixes."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel

WORDS, SHIFT = 624, 397

TWISTER = np.dtype(
    [
        ("key", np.uint32, WORDS),
        ("position", np.int64),  # may be far past the key's end: words are skipped only when a later one is needed
    ]
)


@inline
def next_word(twister: Record) -> int:
    while twister.position >= WORDS:
        _twist(twister.key)
        twister.position -= WORDS
    word = np.int64(twister.key[twister.position])
    twister.position += 1
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)  # type: ignore[return-value]


@inline
def next_is_below(twister: Record, chance: float) -> bool:
    """Whether `RandomState.rand()` would be below the chance. Its first word nearly always settles that."""
    high = (next_word(twister) >> 5) / 2.0**27
    if high >= chance:
        twister.position += 1
        return False
    return high + (next_word(twister) >> 6) / 2.0**53 < chance


@kernel
def next_integer(twister: Record, least: int, most: int) -> int:
    """`RandomState.randint(least, most + 1)`."""
    span, mask = most - least, 0
    while mask < span:
        mask = 2 * mask + 1
    while span:
        offset = next_word(twister) & mask
        if offset <= span:
            return least + offset
    return least


@kernel
def copy_state(source: Record, copy: Record) -> None:
    while source.position > WORDS:
        _twist(source.key)
        source.position -= WORDS
    for index in range(WORDS):
        copy.key[index] = source.key[index]
    copy.position = source.position


@kernel
def _twist(key: np.ndarray) -> None:
    # Three loops without wrap-around, so that they vectorise.
    for index in range(WORDS - SHIFT):
        key[index] = _mix(key[index], key[index + 1], key[index + SHIFT])
    for index in range(WORDS - SHIFT, WORDS - 1):
        key[index] = _mix(key[index], key[index + 1], key[index + SHIFT - WORDS])
    key[WORDS - 1] = _mix(key[WORDS - 1], key[0], key[SHIFT - 1])


@inline
def _mix(word: int, following: int, far: int) -> int:
    joined = (word & 0x80000000) | (following & 0x7FFFFFFF)
    return far ^ (joined >> 1) ^ (0x9908B0DF if joined & 1 else 0)
