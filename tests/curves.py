"""A run's curves, as TensorBoard's own reader sees them, and the checkpoints that they lead to."""

from collections import defaultdict

from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader


def curves(run):
    """Each tag's steps and values in the order of the files, with no doubled point dropped."""
    points = defaultdict(list)
    for file in sorted((run / "tensorboard").glob("events.*")):
        for event in LegacyEventFileLoader(str(file)).Load():
            for value in event.summary.value:
                points[value.tag].append((event.step, value.simple_value))
    return dict(points)


def checkpoints(run):
    return sorted(int(folder.name) for folder in run.glob("checkpoints/[0-9]*"))


def assert_unbroken(run):
    """No curve steps back or repeats a step, and that of training ends at the latest checkpoint."""
    steps = {tag: [step for step, _ in points] for tag, points in curves(run).items()}
    assert {tag: sorted(set(points)) for tag, points in steps.items()} == steps
    assert steps["curriculum/stage"][-1] == checkpoints(run)[-1]
    assert set(checkpoints(run)) <= set(steps["curriculum/stage"])
