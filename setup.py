"""Lists the packages, which pyproject.toml cannot find by itself: configs/ is one under another name."""

from setuptools import find_packages, setup

setup(packages=["wayside_configs", *(name for root in ("bridge", "envs", "platform") for name in find_packages(root))])
