import pytest

from afterwit.lessons.store import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "lessons.db") as opened:
        yield opened
