"""An RLlib Learner with PPO's loss and as little as possible around each gradient step."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.learner.training_data import TrainingData

from wayside.learning.rl_module import ActorCritic
from wayside.learning.seeds import Purpose, stream

MEASURES = ("policy_loss", "value_loss", "entropy", "kl", "clipped_share")


class BatchFacts(NamedTuple):
    """Taken over one policy's whole batch, so that learners which each hold a shard of it stay alike."""

    minibatches: int
    advantage_mean: float
    advantage_std: float
    return_mean: float
    return_variance: float

    @classmethod
    def of(cls, batch: Mapping[str, np.ndarray], minibatch_size: int, learners: int = 1) -> "BatchFacts":
        advantages, returns = batch[Columns.ADVANTAGES], batch[Columns.VALUE_TARGETS]
        statistics = advantages.mean(), advantages.std(), returns.mean(), returns.var()
        # Every learner needs a row in every minibatch.
        minibatches = min(round(len(returns) / minibatch_size), len(returns) // learners)
        return cls(max(1, minibatches), *map(float, statistics))


class Lesson(NamedTuple):
    """What goes with a batch."""

    iteration: int
    learning_rate: float
    entropy_weight: float
    facts: dict[str, BatchFacts]


class ArrayLearner(TorchLearner):
    def build(self) -> None:
        torch.set_num_threads(1)
        self._settings = self.config.experiment.config  # type: ignore[attr-defined]
        self._measured: list[torch.Tensor] = []
        super().build()

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        parameters = list(self.get_parameters(self.module[module_id]))
        optimizer = torch.optim.Adam(parameters, eps=1e-5, fused=True)
        self.register_optimizer(module_id=module_id, optimizer=optimizer, params=parameters)

    def update(  # type: ignore[override]
        self, *, training_data: TrainingData, lesson: Lesson, **kwargs: Any
    ) -> dict[str, dict[str, float]]:
        """Learn from a batch, and return each policy's `MEASURES` over it."""
        assert training_data.batch is not None
        rng = stream(self._settings.seed, Purpose.SHUFFLING, self._learner_index, lesson.iteration)
        batches = training_data.batch.policy_batches
        return {name: self._update_policy(name, batch, lesson, rng) for name, batch in batches.items()}

    def _update_policy(
        self, name: str, batch: Mapping[str, np.ndarray], lesson: Lesson, rng: np.random.Generator
    ) -> dict[str, float]:
        module, optimizer, facts = self.module[name], self.get_optimizer(name), lesson.facts[name]
        learning, parameters = self._settings.learning, self.get_parameters(module)
        optimizer.param_groups[0]["lr"] = lesson.learning_rate
        # A copy is needed only of what is still read-only in Ray's object store.
        columns = {key: torch.as_tensor(np.require(batch[key], requirements="W"), device=self._device) for key in batch}
        columns[Columns.ADVANTAGES] = (columns[Columns.ADVANTAGES] - facts.advantage_mean) / (
            facts.advantage_std + 1e-8
        )
        networks = cast(ActorCritic, module.unwrapped())
        networks.track_returns(facts.return_mean, facts.return_variance)
        columns[Columns.VALUE_TARGETS] = networks.normalize(columns[Columns.VALUE_TARGETS])

        self._entropy_weight, self._measured = lesson.entropy_weight, []
        for _ in range(learning.epochs):
            order = torch.as_tensor(rng.permutation(len(columns[Columns.ACTIONS])), device=self._device)
            for indices in order.tensor_split(facts.minibatches):
                minibatch = {key: column.index_select(0, indices) for key, column in columns.items()}
                # `forward_train` would also walk through all layers, to put each in training mode.
                loss = self.compute_loss_for_module(batch=minibatch, fwd_out=module._forward_train(minibatch))
                optimizer.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(parameters, learning.max_gradient_norm, foreach=True)
                optimizer.step()
        return dict(zip(MEASURES, torch.stack(self._measured).mean(dim=0).tolist(), strict=True))

    def compute_loss_for_module(self, *, batch: dict[str, Any], fwd_out: dict[str, Any], **kwargs: Any) -> torch.Tensor:
        learning = self._settings.learning
        # With actions on the first axis, the softmax is vectorized across rows: ten times faster for a few actions.
        logits = fwd_out[Columns.ACTION_DIST_INPUTS].T.contiguous()
        log_probabilities = logits.log_softmax(dim=0)
        log_ratio = log_probabilities.gather(0, batch[Columns.ACTIONS][None])[0] - batch[Columns.ACTION_LOGP]
        ratio, advantages = log_ratio.exp(), batch[Columns.ADVANTAGES]
        clipped = ratio.clamp(1 - learning.clip, 1 + learning.clip)
        policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
        value_loss = torch.nn.functional.mse_loss(fwd_out[Columns.VF_PREDS], batch[Columns.VALUE_TARGETS])
        entropy = (logits.softmax(dim=0) * log_probabilities).sum() / -len(ratio)
        with torch.no_grad():
            kl, clipped_share = (ratio - 1 - log_ratio).mean(), (clipped != ratio).float().mean()
            self._measured.append(torch.stack([policy_loss, value_loss, entropy, kl, clipped_share]))
        return policy_loss + learning.value_weight * value_loss - self._entropy_weight * entropy
