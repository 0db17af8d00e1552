"""Flatland's penalties and its normalized score."""

import numpy as np

from wayside_envs.compiled import Record, inline, kernel
from wayside_envs.rail.distances import UNREACHABLE
from wayside_envs.rail.network import NOWHERE
from wayside_envs.rail.state import (
    CANCELLED,
    DONE,
    LATE,
    NOT_ARRIVED,
    PENALTIES,
    STOP_EARLY,
    STOP_LATE,
    STOP_MISSED,
    UNSEEN,
    Railway,
)


def metrics(railway: Railway) -> dict[str, float]:
    """The score, shares of trains and stops, and each penalty as a share of the step limit, before the cap."""
    episode, penalties = railway.episode[0], railway.trains["penalties"]
    count, limit = len(penalties), int(episode["max_steps"])
    stops = len(railway.stops) - 2 * count
    parts = np.abs(penalties.sum(axis=0)) / (count * limit)
    return {
        "score": 1 + float(np.maximum(penalties.sum(axis=1), -limit).sum()) / (count * limit),
        "arrived": int(episode["arrived"]) / count,
        "cancelled": int(episode["cancelled"]) / count,
        "stops_served": 1 - int(episode["stops_missed"]) / max(stops, 1),
        **{f"penalty_{name}": part for name, part in zip(PENALTIES, parts.tolist(), strict=True)},
    }


@kernel
def note_halt(train: Record, stops: np.ndarray, platforms: np.ndarray) -> None:
    for place in range(stops[train.origin].end_platform, stops[train.target].first_platform):
        if platforms[place].node == train.node:
            platforms[place].halted = True


@kernel
def close_visit(train: Record, stops: np.ndarray, platforms: np.ndarray, episode: Record, leaves: bool) -> None:
    """Keep each platform's best visit. Once a train has halted there, Flatland counts its other visits too."""
    if train.entered == UNSEEN:
        return
    for number in range(train.origin + 1, train.target):
        stop = stops[number]
        for place in range(stop.first_platform, stop.end_platform):
            platform = platforms[place]
            if platform.node != train.node:
                continue
            late = episode.weights[STOP_LATE] * min(stop.latest_arrival - train.entered, 0)
            early = episode.weights[STOP_EARLY] * min(episode.step - stop.earliest_departure, 0) if leaves else 0.0
            if not platform.visited or late + early > platform.late + platform.early:
                platform.visited, platform.late, platform.early = True, late, early
                platform.entered, platform.left = train.entered, episode.step * leaves


@kernel
def settle_arrival(train: Record, stops: np.ndarray, platforms: np.ndarray, episode: Record) -> None:
    train.penalties[LATE] = episode.weights[LATE] * min(stops[train.target].latest_arrival - episode.step, 0)
    _settle_stops(train, stops, platforms, episode)


@inline
def settle_unfinished(railway: Railway) -> None:
    episode, stops, platforms = railway.episode[0], railway.stops, railway.platforms
    for index in range(len(railway.trains)):
        train = railway.trains[index]
        if train.state == DONE:
            continue
        steps = running_time(train, stops[train.target], platforms, railway.cells_to)
        if train.node == NOWHERE:
            train.penalties[CANCELLED] = -episode.weights[CANCELLED] * steps
            episode.cancelled += 1
        else:
            slack = stops[train.target].latest_arrival - episode.step - steps
            train.penalties[NOT_ARRIVED] = min(-episode.weights[NOT_ARRIVED], slack)
            close_visit(train, stops, platforms, episode, False)
        _settle_stops(train, stops, platforms, episode)


@kernel
def running_time(train: Record, target: Record, platforms: np.ndarray, cells_to: np.ndarray) -> int:
    """As Flatland has it: both end cells count, stops do not, and a target out of reach takes no time."""
    node = train.start if train.node == NOWHERE else train.node
    cells = UNREACHABLE
    for place in range(target.first_platform, target.end_platform):
        cells = min(cells, cells_to[platforms[place].row, node])
    return 0 if cells == UNREACHABLE else -(-(cells + 1) * train.speed_unit // train.top_speed)


@inline
def best_call(stop: Record, platforms: np.ndarray) -> tuple[float, float]:
    """The penalties for being late and early at a stop. The first is minus infinity if it has not been served."""
    late, early = -np.inf, 0.0
    for place in range(stop.first_platform, stop.end_platform):
        platform = platforms[place]
        if platform.halted and platform.visited and platform.late + platform.early > late + early:
            late, early = platform.late, platform.early
    return late, early


@kernel
def _settle_stops(train: Record, stops: np.ndarray, platforms: np.ndarray, episode: Record) -> None:
    for number in range(train.origin + 1, train.target):
        late, early = best_call(stops[number], platforms)
        if late == -np.inf:
            train.penalties[STOP_MISSED] -= episode.weights[STOP_MISSED]
            episode.stops_missed += 1
        else:
            train.penalties[STOP_LATE] += late
            train.penalties[STOP_EARLY] += early
