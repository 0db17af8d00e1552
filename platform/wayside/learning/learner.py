"""An RLlib Learner with PPO's loss and as little as possible around each gradient step."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.learner.training_data import TrainingData
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from torch import Tensor

from wayside.learning.columns import LABELLED, LABELS, OWN_CHOICE, SEQUENCE_STARTS, STEP_SIZES, Batch
from wayside.learning.networks.mlp import MASK
from wayside.learning.rl_module import ActorCritic
from wayside.learning.seeds import Purpose, stream

MEASURES = ("policy_loss", "value_loss", "entropy", "kl", "clipped_share", "total_loss")
IMITATION_LOSS = "imitation_loss"
NO_DECISIONS = dict.fromkeys([Columns.ACTIONS, Columns.ADVANTAGES, Columns.VALUE_TARGETS], np.zeros(0, np.float32))

Summing = Callable[[np.ndarray], None]
"""Replaces an array with its sum over all learners."""


class BatchFacts(NamedTuple):
    """Taken over one policy's whole batch, so that learners which each hold a shard of it stay alike."""

    rows: int
    advantage_mean: float
    advantage_std: float
    return_mean: float
    return_variance: float

    @classmethod
    def of(cls, batch: Mapping[str, np.ndarray]) -> "BatchFacts":
        advantages, returns = batch[Columns.ADVANTAGES], batch[Columns.VALUE_TARGETS]
        statistics = advantages.mean(), advantages.std(), returns.mean(), returns.var()
        return cls(len(returns), *map(float, statistics))

    @classmethod
    def pooled(cls, parts: Collection["BatchFacts"]) -> "BatchFacts":
        """Of the batch that the parts would make together."""
        rows, advantage_means, advantage_stds, return_means, return_variances = np.array([*parts]).T

        def moments(means: np.ndarray, variances: np.ndarray) -> tuple[float, float]:
            mean = np.average(means, weights=rows)
            return float(mean), float(np.average(variances + (means - mean) ** 2, weights=rows))

        mean, variance = moments(advantage_means, advantage_stds**2)
        return cls(int(rows.sum()), mean, math.sqrt(variance), *moments(return_means, return_variances))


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
        minibatch_size: int,
        index: int = 0,
        all_reduce: Summing | None = None,
        **kwargs: Any,
    ) -> dict[str, dict[str, float]]:
        """Learn from a batch, and return each policy's `MEASURES` over it.

        With `all_reduce`, the data is this learner's part of what `facts` and `minibatch_size` describe. It takes every
        step with the others, also where it has no decisions to add.
        """
        assert training_data.batch is not None
        self._scheduled, self._minibatch_size, self._all_reduce = scheduled, minibatch_size, all_reduce
        rng = stream(self.config.run_seed, Purpose.SHUFFLING, index, iteration)
        batches = training_data.batch.policy_batches
        measures = {
            name: self._update_policy(name, batches.get(name, NO_DECISIONS), facts[name], rng) for name in facts
        }
        return {name: own for name, own in measures.items() if own}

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

        # With a memory, a minibatch needs room for a whole sequence.
        least_rows = networks.architecture.network.sequence_length if networks.memory_size else 1
        count = max(1, min(round(facts.rows / self._minibatch_size), facts.rows // least_rows))
        self._measured = []
        for _ in range(self.config.num_epochs):
            for rows, more in minibatches(batch, count, rng):
                optimizer.zero_grad()
                if len(rows):
                    indices = torch.as_tensor(rows, device=self._device)
                    minibatch = {key: column.index_select(0, indices) for key, column in columns.items()} | more
                    # `forward_train` would also walk through all layers, to put each in training mode.
                    self.compute_loss_for_module(batch=minibatch, fwd_out=module._forward_train(minibatch)).backward()
                if self._all_reduce and not average_gradients(parameters, len(rows), self._all_reduce):
                    continue
                if self.config.grad_clip is not None:
                    torch.nn.utils.clip_grad_norm_(parameters, self.config.grad_clip, foreach=True)
                optimizer.step()
        means = torch.stack(self._measured).mean(dim=0).tolist() if self._measured else []
        return dict(zip((*MEASURES, IMITATION_LOSS), means, strict=False))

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


def training_data(batches: Mapping[str, Batch]) -> TrainingData:
    rows = sum(len(batch[Columns.ACTIONS]) for batch in batches.values())
    return TrainingData(batch=MultiAgentBatch({name: SampleBatch(batch) for name, batch in batches.items()}, rows))


def average_gradients(parameters: Collection[Any], rows: int, all_reduce: Summing) -> bool:
    """In one message, with each learner weighted by its rows. Returns whether any had some."""
    learned = [parameter for parameter in parameters if parameter.requires_grad]
    for parameter in learned:
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
    gradients = [parameter.grad for parameter in learned]
    parts = [*(gradient.reshape(-1) for gradient in gradients), gradients[0].new_ones(1)]
    message = torch.cat(parts).float().mul_(rows).cpu()
    all_reduce(message.numpy())
    total = message[-1].item()
    means = message.div_(total or 1).to(gradients[0].device).split([len(part) for part in parts])
    for gradient, mean in zip(gradients, means, strict=False):
        gradient.copy_(mean.view(gradient.shape))
    return total > 0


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
        steps = np.arange(lengths[sequences].max(initial=0))[:, None]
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
