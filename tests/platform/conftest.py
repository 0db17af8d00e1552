import sys
from pathlib import Path

import pytest

# The small domains here are loaded by import path, as a user's would be.
sys.path.insert(0, str(Path(__file__).parent))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
