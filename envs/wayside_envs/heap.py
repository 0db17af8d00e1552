"""A binary heap of whole numbers, the least first. The caller keeps its size, and packs rank and item into one key."""

import numpy as np

from wayside_envs.compiled import inline


@inline
def push(heap: np.ndarray, size: int, key: int) -> int:
    """Returns the new size."""
    place = size
    while place > 0 and heap[(place - 1) >> 1] > key:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = key
    return size + 1


@inline
def pop(heap: np.ndarray, size: int) -> tuple[int, int]:
    """Returns the least key, and the new size."""
    size -= 1
    first, key, place = heap[0], heap[size], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += heap[child + 1] < heap[child]
        if heap[child] >= key:
            break
        heap[place], place = heap[child], child
    heap[place] = key
    return first, size
