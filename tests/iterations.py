"""Stepping an algorithm by hand."""


def report_of(algorithm):
    algorithm.train()
    return algorithm.report
