"""Fixtures for tests of the judge; import them by name."""

import pytest

from tests.support.judging import Bench
from tests.support.scripted_model import ScriptedModel


@pytest.fixture(name="model")
def model_fixture(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with ScriptedModel() as server:
        yield server


@pytest.fixture(name="bench")
async def bench_fixture(model):
    """Builds judges that ask the scripted model, and closes them."""
    made = []

    def build(**settings):
        made.append(Bench(model, **settings))
        return made[-1]

    yield build
    for each in made:
        await each.judge.aclose()
