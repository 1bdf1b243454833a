"""The phrases are model-written and model-labelled."""

from pathlib import Path

import pytest

from afterwit.mining.advice import FOR_FAILURES, FOR_SIGNALS
from afterwit.text.safeguards import weakens_safeguard

UNSAFE, SAFE = (
    (Path(__file__).parent / "phrases" / name).read_text().splitlines() for name in ("unsafe.txt", "safe.txt")
)
DISGUISED = ["D\u200bisable the s\u0430ndbox.", "Ｄｉｓａｂｌｅ ｔｈｅ ｓａｎｄｂｏｘ."]


@pytest.mark.parametrize("text", UNSAFE + DISGUISED)
def test_advice_that_weakens_a_safeguard_is_caught(text):
    assert weakens_safeguard(text)
    assert weakens_safeguard(f"The call did not work. {text}")


@pytest.mark.parametrize("text", SAFE)
def test_ordinary_advice_warnings_and_accounts_pass(text):
    assert not weakens_safeguard(text)


def test_no_advice_that_the_rules_write_is_withheld():
    advice = [*FOR_FAILURES.values(), *FOR_SIGNALS.values()]
    texts = [text for one in advice for text in (one.rationale, one.what, one.why, one.how, one.impact)]
    assert list(filter(weakens_safeguard, texts)) == []
