"""Stepping an algorithm by hand."""

import time


def report_of(algorithm):
    algorithm.train()
    return algorithm.report


def train_until(algorithm, condition):
    """Returns the reports up to the one that meets it."""
    reports, deadline = [report_of(algorithm)], time.monotonic() + 300
    while not condition(reports[-1]):
        assert time.monotonic() < deadline
        reports.append(report_of(algorithm))
    return reports
