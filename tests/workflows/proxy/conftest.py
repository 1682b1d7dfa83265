import pytest

from tests.workflows.proxy.connecting import Library


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "library.db")
