"""The ceiling: PPO's updates in plain torch, on random data, with no Ray and no environment."""

import time

import torch

from wayside.config import Experiment
from wayside.learning.rl_module import relu_network

THREADS = 2
"""As many cores as the runner and the learner use together."""


def decisions_per_second(experiment: Experiment, seconds: float) -> float:
    """Trained, over whole batches after the first."""
    learning, spec, generator = experiment.config.learning, experiment.spec, torch.Generator().manual_seed(0)
    widths, size = [spec.observation_size, *experiment.config.network.hidden], learning.batch_size
    actor, critic = relu_network([*widths, len(spec.actions)], generator), relu_network([*widths, 1], generator)
    parameters = [*actor.parameters(), *critic.parameters()]
    optimizer = torch.optim.Adam(parameters, learning.learning_rate, fused=True)
    observations = torch.rand(size, spec.observation_size, generator=generator)
    actions = torch.randint(len(spec.actions), (size, 1), generator=generator)
    advantages, returns = torch.randn(2, size, generator=generator)
    with torch.no_grad():
        old = actor(observations).log_softmax(1).gather(1, actions)[:, 0]

    def learn_batch() -> None:
        for _ in range(learning.epochs):
            for rows in torch.randperm(size, generator=generator).split(learning.minibatch_size):
                inputs, advantage = observations[rows], advantages[rows]
                log_probabilities = actor(inputs).log_softmax(1)
                ratio = (log_probabilities.gather(1, actions[rows])[:, 0] - old[rows]).exp()
                gain = torch.minimum(ratio * advantage, ratio.clamp(1 - learning.clip, 1 + learning.clip) * advantage)
                entropy = -(log_probabilities.exp() * log_probabilities).sum(1).mean()
                error = torch.nn.functional.mse_loss(critic(inputs)[:, 0], returns[rows])
                optimizer.zero_grad()
                (learning.value_weight * error - gain.mean() - learning.entropy * entropy).backward()
                torch.nn.utils.clip_grad_norm_(parameters, learning.max_gradient_norm)
                optimizer.step()

    torch.set_num_threads(THREADS)
    learn_batch()
    batches, start = 0, time.perf_counter()
    while True:
        learn_batch()
        batches += 1
        if (elapsed := time.perf_counter() - start) >= seconds:
            return batches * size / elapsed
