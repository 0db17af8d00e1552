"""An RLlib Learner with PPO's loss and as little as possible around each gradient step."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.learner.training_data import TrainingData
from torch import Tensor

from wayside.learning.columns import LABELLED, LABELS, OWN_CHOICE, SEQUENCE_STARTS, STEP_SIZES
from wayside.learning.networks.mlp import MASK
from wayside.learning.rl_module import ActorCritic
from wayside.learning.seeds import Purpose, stream

MEASURES = ("policy_loss", "value_loss", "entropy", "kl", "clipped_share", "total_loss")
IMITATION_LOSS = "imitation_loss"


class BatchFacts(NamedTuple):
    """Taken over one policy's whole batch, so that learners which each hold a shard of it stay alike."""

    minibatches: int
    advantage_mean: float
    advantage_std: float
    return_mean: float
    return_variance: float

    @classmethod
    def of(cls, batch: Mapping[str, np.ndarray], minibatch_size: int, least_rows: int = 1) -> "BatchFacts":
        """With `least_rows` in a minibatch, every learner has a row or a sequence in it."""
        advantages, returns = batch[Columns.ADVANTAGES], batch[Columns.VALUE_TARGETS]
        statistics = advantages.mean(), advantages.std(), returns.mean(), returns.var()
        minibatches = min(round(len(returns) / minibatch_size), len(returns) // least_rows)
        return cls(max(1, minibatches), *map(float, statistics))


class Scheduled(NamedTuple):
    """The settings that change during a run."""

    learning_rate: float
    entropy_weight: float
    ppo_weight: float = 1
    imitation_weight: float = 0


class ArrayLearner(TorchLearner):
    config: Any

    def build(self) -> None:
        torch.set_num_threads(1)
        self._measured: list[Tensor] = []
        super().build()

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        parameters = list(self.get_parameters(self.module[module_id]))
        optimizer = torch.optim.Adam(parameters, eps=1e-5, fused=True)
        self.register_optimizer(module_id=module_id, optimizer=optimizer, params=parameters)

    def update(  # type: ignore[override]
        self,
        *,
        training_data: TrainingData,
        iteration: int,
        scheduled: Scheduled,
        facts: dict[str, BatchFacts],
        **kwargs: Any,
    ) -> dict[str, dict[str, float]]:
        """Learn from a batch, and return each policy's `MEASURES` over it."""
        assert training_data.batch is not None
        self._scheduled = scheduled
        rng = stream(self.config.run_seed, Purpose.SHUFFLING, self._learner_index, iteration)
        batches = training_data.batch.policy_batches
        return {name: self._update_policy(name, batch, facts[name], rng) for name, batch in batches.items()}

    def _update_policy(
        self, name: str, batch: Mapping[str, np.ndarray], facts: BatchFacts, rng: np.random.Generator
    ) -> dict[str, float]:
        module, optimizer = self.module[name], self.get_optimizer(name)
        parameters = self.get_parameters(module)
        optimizer.param_groups[0]["lr"] = self._scheduled.learning_rate
        # A copy is needed only of what is still read-only in Ray's object store.
        columns = {key: torch.as_tensor(np.require(batch[key], requirements="W"), device=self._device) for key in batch}
        advantages = columns[Columns.ADVANTAGES]
        columns[Columns.ADVANTAGES] = (advantages - facts.advantage_mean) / (facts.advantage_std + 1e-8)
        networks = cast(ActorCritic, module.unwrapped())
        networks.track_returns(facts.return_mean, facts.return_variance)
        columns[Columns.VALUE_TARGETS] = networks.normalize(columns[Columns.VALUE_TARGETS])

        self._measured = []
        for _ in range(self.config.num_epochs):
            for rows, more in minibatches(batch, facts.minibatches, rng):
                indices = torch.as_tensor(rows, device=self._device)
                minibatch = {key: column.index_select(0, indices) for key, column in columns.items()} | more
                # `forward_train` would also walk through all layers, to put each in training mode.
                loss = self.compute_loss_for_module(batch=minibatch, fwd_out=module._forward_train(minibatch))
                optimizer.zero_grad()
                loss.backward()
                if self.config.grad_clip is not None:
                    torch.nn.utils.clip_grad_norm_(parameters, self.config.grad_clip, foreach=True)
                optimizer.step()
        return dict(zip((*MEASURES, IMITATION_LOSS), torch.stack(self._measured).mean(dim=0).tolist(), strict=False))

    def compute_loss_for_module(self, *, batch: dict[str, Any], fwd_out: dict[str, Any], **kwargs: Any) -> Tensor:
        actions, clip, scheduled = batch[Columns.ACTIONS], self.config.clip_param, self._scheduled
        distribution = _gaussian if actions.is_floating_point() else _categorical
        log_probability, entropy = distribution(fwd_out[Columns.ACTION_DIST_INPUTS], batch[MASK])
        log_ratio = log_probability(actions) - batch[Columns.ACTION_LOGP]
        advantages = batch[Columns.ADVANTAGES]
        if OWN_CHOICE in batch:
            # What the teacher played says nothing about the policy's own chances.
            log_ratio, advantages = log_ratio * batch[OWN_CHOICE], advantages * batch[OWN_CHOICE]
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - clip, 1 + clip)
        policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
        value_loss = torch.nn.functional.mse_loss(fwd_out[Columns.VF_PREDS], batch[Columns.VALUE_TARGETS])
        loss = scheduled.ppo_weight * (policy_loss - scheduled.entropy_weight * entropy)
        loss, imitation = loss + self.config.vf_loss_coeff * value_loss, []
        if LABELS in batch:
            labelled = batch[LABELLED]
            imitation = [-(log_probability(batch[LABELS]) * labelled).sum() / labelled.sum().clamp(min=1)]
            loss = loss + scheduled.imitation_weight * imitation[0]
        with torch.no_grad():
            kl, clipped_share = (ratio - 1 - log_ratio).mean(), (clipped != ratio).float().mean()
            self._measured.append(torch.stack([policy_loss, value_loss, entropy, kl, clipped_share, loss, *imitation]))
        return loss


def minibatches(
    batch: Mapping[str, np.ndarray], count: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, dict[str, Tensor]]]:
    """The rows of each, in a new order. Sequences stay whole, and are laid out step by step."""
    size = len(batch[Columns.ACTIONS])
    if SEQUENCE_STARTS not in batch:
        yield from ((rows, {}) for rows in np.array_split(rng.permutation(size), count))
        return
    # A learner's shard may begin within a sequence. Each row has its memory, so that is a start like any other.
    starts = np.union1d([0], np.flatnonzero(batch[SEQUENCE_STARTS]))
    lengths = np.diff(starts, append=size)
    for drawn in np.array_split(rng.permutation(len(starts)), count):
        sequences = drawn[np.argsort(-lengths[drawn], kind="stable")]
        steps = np.arange(lengths[sequences[0]])[:, None]
        reached = steps < lengths[sequences]
        yield (starts[sequences] + steps)[reached], {STEP_SIZES: torch.from_numpy(reached.sum(axis=1))}


def _categorical(logits: Tensor, mask: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """The log-probability as a function of the rows' actions, and the mean entropy."""
    # With actions on the first axis, the softmax is vectorized across rows: ten times faster for a few actions.
    logits = logits.T.contiguous()
    log_probabilities = logits.log_softmax(dim=0)
    entropy = (logits.softmax(dim=0) * log_probabilities).sum() / -len(mask)
    return lambda actions: log_probabilities.gather(0, actions[None])[0], entropy


def _gaussian(parameters: Tensor, mask: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    mean, log_std = parameters.chunk(2, dim=1)
    log_width = log_std + math.log(2 * math.pi) / 2
    entropy = ((log_width + 0.5) * mask).sum() / len(mask)
    return lambda actions: (-(((actions - mean) / log_std.exp()).square() / 2 + log_width) * mask).sum(dim=1), entropy
