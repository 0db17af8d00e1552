"""A run's curves, as TensorBoard's own reader sees them."""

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
