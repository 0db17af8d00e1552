"""Judging policies and the baselines on the validation scenarios, each episode only once."""

import time
from itertools import product
from statistics import fmean
from typing import get_args

from wayside.config import Experiment
from wayside.evaluate import evaluate
from wayside.judging.statistics import metric_means
from wayside.learning.metrics import tagged
from wayside.policy import NetworkPolicy
from wayside.policy.description import Acting
from wayside.storage.checkpoints import POLICY
from wayside.storage.run_folder import UNTRAINED, RunFolder
from wayside.storage.validation_record import BEST_BASELINE, LEAD, Episodes, ValidationRecord, rank
from wayside_envs.contract import PolicyFactory, Source

BASELINE_SHARE = 0.05
"""While a run trains, baselines start another episode only if they have had less than this share of its time."""


class Validator:
    """Plays, and writes what it finds into the record."""

    def __init__(self, experiment: Experiment, record: ValidationRecord) -> None:
        self._experiment, self.record = experiment, record
        settings, domain = experiment.config.validation, experiment.domain
        self._seeds = range(record.first_seed, record.first_seed + settings.episodes)
        self._suite = list(product(experiment.validation, self._seeds))
        names = domain.baselines_under(experiment.options) if settings.baselines is None else settings.baselines
        self.baselines = {f"{domain.name}/{name}": domain.baselines[name] for name in names}
        self._began, self._baseline_seconds = time.monotonic(), 0.0

    def is_due(self, decisions: int) -> bool:
        every = self._experiment.config.validation.every
        return decisions // every > max(self.record.scores, default=0) // every

    def judge(self, step: int, policy: NetworkPolicy) -> dict[str, float]:
        """Score a checkpoint's policy by its better way of acting, and return its tags."""
        acting, scores = self._try_both_ways(str(step), policy)
        self.record.scores[step], self.record.acting[step] = scores[acting], acting
        means = metric_means(self.record.episodes[str(step)]) | {"score": scores[acting]}
        return tagged("validation", means | {f"score_{way}": score for way, score in scores.items()})

    def episodes(self, label: str, policy: PolicyFactory) -> Episodes:
        while self._play_next(label, policy):
            pass
        return self.record.episodes[label]

    def play_baselines_for_a_while(self) -> None:
        for label, rule in self.baselines.items():
            while self._baseline_seconds < BASELINE_SHARE * ((start := time.monotonic()) - self._began):
                if not self._play_next(label, rule):
                    break
                self._baseline_seconds += time.monotonic() - start

    def comparisons(self) -> dict[int, dict[str, float]]:
        """The tags that set each score against the best baseline. There are none until all baselines have played."""
        played = [self.record.episodes.get(label, []) for label in self.baselines]
        if not played or any(len(episodes) < len(self._suite) for episodes in played):
            return {}
        best = max(map(_mean_score, played))
        return {step: {BEST_BASELINE: best, LEAD: score - best} for step, score in self.record.scores.items()}

    def _try_both_ways(self, label: str, policy: NetworkPolicy) -> tuple[Acting, dict[Acting, float]]:
        """Records the episodes of the better way. Returns that way, the likeliest of equals, and both scores."""
        sources = self._experiment.validation
        played = {way: self._play(policy.with_acting(way).factory, sources, self._seeds) for way in get_args(Acting)}
        scores = {way: _mean_score(episodes) for way, episodes in played.items()}
        acting = max(scores, key=lambda way: (rank(scores[way]), way == "likeliest"))
        self.record.episodes[label] = played[acting]
        return acting, scores

    def _play_next(self, label: str, policy: PolicyFactory) -> bool:
        """Returns whether an episode was left to play."""
        played = self.record.episodes.setdefault(label, [])
        if len(played) == len(self._suite):
            return False
        source, seed = self._suite[len(played)]
        played += self._play(policy, [source], range(seed, seed + 1))
        return True

    def _play(self, policy: PolicyFactory, sources: list[Source], seeds: range) -> Episodes:
        return evaluate(self._experiment.domain, self._experiment.options, policy, sources, seeds, appraise=False)


class RunValidator(Validator):
    """Validates the checkpoints in a run's folder, and keeps the folder up to date."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder.experiment, folder.validations)
        self.folder = folder
        self._compared: set[int] = set()
        for step in folder.outdated:
            folder.log_validation(self.judge(step, folder.policy(step)), step)
        self._log_comparisons()

    def validate(self, step: int) -> dict[str, float]:
        """Judge a checkpoint, log its tags and return them. It is stored already, so this may take its time."""
        scalars = self.judge(step, self.folder.policy(step))
        self.folder.log_validation(scalars, step)
        self._save()
        return scalars

    def advance_baselines(self) -> None:
        self.play_baselines_for_a_while()
        self._save()

    def finish(self) -> dict[str, Episodes]:
        """Store the best policy. Returns its episodes beside those of the untrained network and the baselines."""
        folder = self.folder
        assert folder.latest is not None
        if folder.latest not in self.record.scores:
            self.validate(folder.latest)
        assert folder.best is not None
        trained = folder.policy(folder.best).with_acting(self.record.acting[folder.best])
        folder.store_policy(POLICY, trained)
        results = {"trained": self.episodes(str(folder.best), trained.factory)}
        untrained = folder.policy(UNTRAINED)
        if UNTRAINED not in self.record.episodes:
            folder.set_acting(UNTRAINED, self._try_both_ways(UNTRAINED, untrained)[0])
        others: dict[str, PolicyFactory] = {UNTRAINED: untrained.factory, **self.baselines}
        for label, policy in others.items():
            results[label] = self.episodes(label, policy)
            self._save()
        return results

    def _log_comparisons(self) -> None:
        for step, scalars in self.comparisons().items():
            if step not in self._compared:
                self.folder.log_validation(scalars, step)
                self._compared.add(step)

    def _save(self) -> None:
        self._log_comparisons()
        self.folder.save_validations()


def _mean_score(episodes: Episodes) -> float:
    return fmean(episode["score"] for episode in episodes)
