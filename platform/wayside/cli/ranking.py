"""The table that a sweep ends with."""

from typing import Any

from wayside.cli.terminal import print_split_table, printable
from wayside.judging.tables import cell
from wayside.sweep.run import Outcome
from wayside.sweep.space import label_text


def print_ranking(outcome: Outcome) -> None:
    ranking, baselines = outcome.results["ranking"], outcome.results["baselines"]
    columns = {key: [label_text(row["labels"][key]) for row in ranking] for key in ranking[0]["labels"]}
    columns["score"] = [cell(row["score"]) for row in ranking]
    if len(ranking[0]["trials"]) > 1:
        columns["95% interval"] = [cell(row["score_interval"]) for row in ranking]
    columns["trials"] = [_numbers(row) for row in ranking]
    if any(row["status"] != "finished" for row in ranking):
        columns["status"] = [_status(row) for row in ranking]
    print("\nOn the validation scenarios:")
    print_split_table([str(row["rank"]) for row in ranking], columns)
    if baselines:
        print(printable("Baselines: " + ", ".join(f"{label} {cell(score)}" for label, score in baselines.items())))
    print(
        printable(f"The best config is {outcome.best_config}, and a policy trained with it is in {outcome.best_trial}")
    )


def _numbers(row: dict[str, Any]) -> str:
    return "-".join(dict.fromkeys(row["trials"][end]["folder"].rpartition("/")[2] for end in (0, -1)))


def _status(row: dict[str, Any]) -> str:
    status, trials = row["status"], row["trials"]
    count = sum(trial["status"] == status for trial in trials)
    share = f"{count} of {len(trials)} " if count < len(trials) else ""
    return share + status + (f" after round {row['rounds']}" if status == "stopped" else "")
