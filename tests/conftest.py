import sys

import pytest
from hypothesis import settings

from tests.running import Project

settings.register_profile("seeded", derandomize=True, max_examples=100, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_store(tmp_path, monkeypatch):
    """No test reads or writes the developer's store."""
    monkeypatch.setenv("STEPCHECK_STORE", str(tmp_path / "store.db"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # loading an agent adds its folder
    return Project(tmp_path)
