"""What a user would write: networks, transforms, callbacks and an environment."""

import os

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.callbacks.callbacks import RLlibCallback
from torch import nn


class TanhNet(nn.Module):
    def __init__(self, spec, width=16):
        super().__init__()
        layers = (
            nn.Linear(spec.observation_size, width),
            nn.Tanh(),
            nn.Dropout(0.5),
            nn.Linear(width, len(spec.actions)),
        )
        self.layers = nn.Sequential(*layers)

    def forward(self, inputs):
        return self.layers(inputs["obs"])


class LstmNet(nn.Module):
    memory_size = 32

    def __init__(self, spec):
        super().__init__()
        self.cell, self.last = nn.LSTMCell(spec.observation_size, 16), nn.Linear(16, len(spec.actions))

    def forward(self, inputs, memory):
        state = self.cell(inputs["obs"], memory.chunk(2, dim=1))
        return self.last(state[0]), torch.cat(state, dim=1)


class TooFewOutputs(TanhNet):
    def forward(self, inputs):
        return super().forward(inputs)[:, :1]


class OnlyAnActor(TanhNet):
    def __init__(self, spec):
        super().__init__(spec)
        self.layers[-1] = nn.Linear(16, 4)


def sign_reader(simulator, seed):
    """A rule that ignores the mask."""
    return lambda rows: rows.observation[:, :4].argmax(axis=1)


def parity(features, rows, weight=1.0):
    return features | {"is_odd": weight * (rows.agent % 2)}


class Counting(RLlibCallback):
    def on_algorithm_init(self, *, algorithm, **kwargs):
        algorithm.first_stage = algorithm.curriculum.stage_name

    def on_episode_start(self, *, episode, **kwargs):
        episode.custom_data["rows"] = 0

    def on_episode_step(self, *, episode, **kwargs):
        episode.custom_data["rows"] += len(episode.rows.agent)

    def on_episode_end(self, *, episode, metrics_logger, **kwargs):
        metrics_logger.log_value("rows", episode.custom_data["rows"], reduce="mean")
        metrics_logger.log_value("ended", 1, reduce="sum")
        metrics_logger.log_value("process", os.getpid(), reduce="max")

    def on_train_result(self, *, result, **kwargs):
        result["seen_by_callback"] = result["training_iteration"]


class Camera(gymnasium.Env):
    """Its picture comes before its other values."""

    observation_space = spaces.Dict(camera=spaces.Box(0, 255, (5, 6, 3), np.uint8), speed=spaces.Box(-300, 300, (2,)))
    action_space = spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}
