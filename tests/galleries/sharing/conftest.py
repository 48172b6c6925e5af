import pytest

from galleries.fleets import Fleet


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)
