"""From an agent's observations to a row's vector and picture."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from wayside_envs.errors import InputError


class Part(NamedTuple):
    """A space that holds no others, and where its values go."""

    path: tuple[Any, ...]
    """The keys and indices that lead to it."""
    space: Any
    picture: bool = False
    start: int = 0
    """Its first place in the vector, or its first channel."""

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path)) or "observation"

    @property
    def channels_first(self) -> bool:
        shape = self.space.shape
        return len(shape) == 3 and shape[0] < min(shape[1:]) and shape[2] > 4

    @property
    def shape(self) -> tuple[int, ...]:
        """A picture's height, width and channels, or else the number of values."""
        return self.upright(self.space.low).shape if self.picture else (spaces.flatdim(self.space),)

    def upright(self, picture: np.ndarray) -> np.ndarray:
        return picture.transpose(1, 2, 0) if self.channels_first else np.atleast_3d(picture)


def parts_of(space: spaces.Space, agent: Any) -> list[Part]:
    """In the order of `spaces.flatten`, with the outermost keys sorted. A mask is no part."""
    if isinstance(space, spaces.Dict):
        space = spaces.Dict({key: inner for key, inner in space.items() if key != "action_mask"})
    if not space.is_np_flattenable:
        raise InputError(f"the observations of {agent} have no fixed size: {' '.join(str(space).split())}")
    return list(_leaves(space, ()))


def _leaves(space: spaces.Space, path: tuple[Any, ...]) -> Iterator[Part]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(inner, (*path, key))
    else:
        yield Part(path, space)


def is_picture(space: spaces.Space) -> bool:
    """A grid of small counts or flags is none, since a network divides a picture by 255."""
    if not isinstance(space, spaces.Box):
        return False
    return space.dtype == np.uint8 and space.low.ndim in (2, 3) and int(space.high.max()) == 255


def place(parts: Sequence[Part], pictures: bool) -> list[Part]:
    """One after the other in the vector, and pictures one behind the other."""
    placed, ends = [], {False: 0, True: 0}
    for part in parts:
        picture = pictures and is_picture(part.space)
        placed.append(part._replace(picture=picture, start=ends[picture]))
        ends[picture] += placed[-1].shape[-1]
    return placed


class Writer:
    """Writes observations of one space. How each part is written is settled here, once."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self.size = sum(part.shape[0] for part in parts if not part.picture)
        self._steps = [(part.path, self._step(part)) for part in parts]
        whole = next((part.space for part in parts if not part.path and not part.picture), None)
        self.plain_shape = whole.shape if isinstance(whole, spaces.Box) and whole.shape else None
        """If the space is a bare Box: the shape of an array that can be copied in as it is."""

    def write(self, observation: Any, vector: np.ndarray, image: np.ndarray | None) -> None:
        for path, step in self._steps:
            value = observation
            for key in path:
                value = value[key]
            step(value, vector, image)

    @staticmethod
    def _step(part: Part) -> Any:
        space, start, shape = part.space, part.start, part.shape
        span = slice(start, start + shape[-1])

        def picture(value: Any, vector: np.ndarray, image: np.ndarray) -> None:
            image[: shape[0], : shape[1], span] = part.upright(np.asarray(value))

        def numbers(value: Any, vector: np.ndarray, image: Any) -> None:
            vector[span] = np.asarray(value).reshape(shape)

        def one_hot(value: Any, vector: np.ndarray, image: Any) -> None:
            vector[span] = 0
            vector[span][value - space.start] = 1

        def other(value: Any, vector: np.ndarray, image: Any) -> None:
            vector[span] = spaces.flatten(space, value)

        if part.picture:
            return picture
        if isinstance(space, spaces.Box | spaces.MultiBinary):
            return numbers
        return one_hot if isinstance(space, spaces.Discrete) else other

    def image_shape(self) -> tuple[int, int, int] | None:
        shapes = np.array([part.shape for part in self.parts if part.picture])
        return (int(shapes[:, 0].max()), int(shapes[:, 1].max()), int(shapes[:, 2].sum())) if len(shapes) else None

    def names(self) -> tuple[str, ...]:
        """Of the vector's values, if the space has keys to take them from."""
        if not any(isinstance(key, str) for part in self.parts for key in part.path):
            return ()
        sizes = [(part.name, part.shape[0]) for part in self.parts if not part.picture]
        names = tuple(name if size == 1 else f"{name}.{index}" for name, size in sizes for index in range(size))
        return names if len(set(names)) == len(names) else ()

    def flat_order(self) -> np.ndarray:
        """For each value of the wholly flattened observation, its place in the vector followed by the flat picture."""
        shape = self.image_shape() or (0, 0, 0)
        pixels = self.size + np.arange(np.prod(shape)).reshape(shape)
        places = []
        for part in self.parts:
            if part.picture:
                height, width, channels = part.shape
                own = pixels[:height, :width, part.start : part.start + channels]
                places.append(np.ravel(own.transpose(2, 0, 1) if part.channels_first else own))
            else:
                places.append(part.start + np.arange(part.shape[0]))
        return np.concatenate(places)
