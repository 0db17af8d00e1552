"""What a sweep ends with: a ranked table, the same as JSON, and the best config."""

from statistics import fmean
from typing import Any

from wayside.cli.terminal import print_split_table, printable
from wayside.storage.run_description import CONFIG_FILE
from wayside.storage.validation_record import VALIDATION_FILE, ValidationRecord
from wayside.sweep.config import SweepConfig
from wayside.sweep.folder import TRIALS, SweepFolder, write_json
from wayside.sweep.ranking import Group, ranked
from wayside.sweep.space import label_text
from wayside.training.validation import Validator
from wayside_envs.errors import InputError

RESULTS_FILE, BEST_FILE = "results.json", "best.yaml"


def score_baselines(folder: SweepFolder) -> dict[str, float]:
    """Play them once for all trials, and add the comparison to each trial's curves."""
    validator = Validator(folder.first, ValidationRecord(folder.place / VALIDATION_FILE))
    played = {label: validator.episodes(label, rule) for label, rule in validator.baselines.items()}
    validator.record.save([])
    for trial in folder.trials:
        trial.log_comparisons(validator)
    return {label: fmean(episode["score"] for episode in episodes) for label, episodes in played.items()}


def report(folder: SweepFolder, baselines: dict[str, float]) -> None:
    config, groups = folder.sweep.config, ranked(folder.groups)
    ranking = [{"rank": rank, **_entry(config, group)} for rank, group in enumerate(groups, start=1)]
    write_json(folder.place / RESULTS_FILE, {"ranking": ranking, "baselines": baselines})
    print("\nOn the validation scenarios:")
    _print_ranking(config, groups)
    if baselines:
        print(printable("Baselines: " + ", ".join(f"{label} {score:.4f}" for label, score in baselines.items())))
    sound = [trial for group in groups for trial in group.trials if trial.progress.status in ("finished", "stopped")]
    if not sound:
        first = folder.trials[0]
        raise InputError(f"all trials failed; {first.place}: {first.progress.error}")
    best = sound[0].place
    (folder.place / BEST_FILE).write((best / CONFIG_FILE).read())
    print(printable(f"The best config is {folder.place / BEST_FILE}, and a policy trained with it is in {best}"))


def _entry(config: SweepConfig, group: Group) -> dict[str, Any]:
    return {
        "labels": group.point,
        "values": {key: config.space[key].value(label) for key, label in group.point.items()},
        "status": group.status,
        "rounds": group.rounds,
        "score": group.score,
        "score_interval": group.interval,
        "trials": [
            {"folder": f"{TRIALS}/{trial.name}", "score": trial.score, **trial.progress.model_dump(exclude={"values"})}
            for trial in group.trials
        ],
    }


def _print_ranking(config: SweepConfig, groups: list[Group]) -> None:
    columns = {key: [label_text(group.point[key]) for group in groups] for key in config.space}
    columns["score"] = ["-" if group.score is None else f"{group.score:.4f}" for group in groups]
    if len(config.seeds) > 1:
        columns["95% interval"] = ["{:.4f} to {:.4f}".format(*g.interval) if g.interval else "-" for g in groups]
    columns["trials"] = ["-".join(dict.fromkeys([g.trials[0].name, g.trials[-1].name])) for g in groups]
    if any(group.status != "finished" for group in groups):
        columns["status"] = [_status_text(group) for group in groups]
    print_split_table([str(rank + 1) for rank in range(len(groups))], columns)


def _status_text(group: Group) -> str:
    count = sum(trial.progress.status == group.status for trial in group.trials)
    share = f"{count} of {len(group.trials)} " if count < len(group.trials) else ""
    return share + group.status + (f" after round {group.rounds}" if group.status == "stopped" else "")
