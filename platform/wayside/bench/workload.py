"""What every peer is given so that it does the same work as we do: our networks, and rows of the real simulator."""

from itertools import count

import torch
from torch import Tensor, nn

from wayside.config import Experiment
from wayside.learning.networks.mlp import MASK, OBS, Mlp, common_values
from wayside.learning.rl_module import FORBIDDEN_LOGIT
from wayside_envs.contract import CHOOSING, Rows, Spec, random_policy


class Networks(nn.Module):
    """The actor and the critic of our PPO, as a plain torch module."""

    def __init__(self, spec: Spec, hidden: list[int]) -> None:
        super().__init__()
        self.spec = spec
        self.actor = Mlp(spec, hidden)
        self.critic = Mlp(Spec(spec.common_size, spec.summary_size, ("value",)), hidden)

    def logits(self, observation: Tensor, mask: Tensor) -> Tensor:
        return torch.where(mask, self.actor({OBS: observation, MASK: mask}), FORBIDDEN_LOGIT)

    def values(self, observation: Tensor) -> Tensor:
        return self.critic({OBS: common_values({OBS: observation}, self.spec)}).squeeze(1)


def sampled_rows(experiment: Experiment) -> Rows:
    """A batch of decisions under random play. An actor that rates each allowed action costs what the masks allow."""
    (source,), config, seeds = experiment.stages[0], experiment.config, count()
    scenes = max(1, min(config.resources.scenes, config.resources.agents // source.max_agents))
    simulator = experiment.domain.simulator(scenes, lambda _: source.draw(next(seeds)), experiment.options)
    policy, rows = random_policy(simulator, 0), simulator.reset()
    parts, missing = [], config.learning.batch_size
    while missing:
        parts.append(rows.take((rows.status == CHOOSING).nonzero()[0][:missing]))
        missing -= len(parts[-1].agent)
        rows = simulator.step(policy(rows))
    return Rows.concatenate(parts)
