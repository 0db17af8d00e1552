"""The ceiling: PPO's updates in plain torch, on one batch with made-up returns, with no Ray and no environment."""

import time

import torch

from wayside.bench.workload import Networks
from wayside.config import Experiment
from wayside_envs.contract import Rows

THREADS = 2
"""As many cores as the runner and the learner use together."""


def decisions_per_second(experiment: Experiment, batch: Rows, seconds: float) -> float:
    """Trained, over whole batches after the first."""
    learning, size, generator = experiment.config.learning, len(batch.agent), torch.Generator().manual_seed(0)
    networks = Networks(experiment.spec, experiment.config.network.hidden)
    parameters = [*networks.parameters()]
    optimizer = torch.optim.Adam(parameters, learning.learning_rate, fused=True)
    observations, masks = torch.from_numpy(batch.observation), torch.from_numpy(batch.mask)
    actions = masks.float().multinomial(1, generator=generator)
    advantages, returns = torch.randn(2, size, generator=generator)
    with torch.no_grad():
        old = networks.logits(observations, masks).log_softmax(1).gather(1, actions)[:, 0]

    def learn_batch() -> None:
        for _ in range(learning.epochs):
            for rows in torch.randperm(size, generator=generator).split(learning.minibatch_size):
                inputs, advantage = observations[rows], advantages[rows]
                log_probabilities = networks.logits(inputs, masks[rows]).log_softmax(1)
                ratio = (log_probabilities.gather(1, actions[rows])[:, 0] - old[rows]).exp()
                gain = torch.minimum(ratio * advantage, ratio.clamp(1 - learning.clip, 1 + learning.clip) * advantage)
                entropy = -(log_probabilities.exp() * log_probabilities).sum(1).mean()
                error = torch.nn.functional.mse_loss(networks.values(inputs), returns[rows])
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
