import pytest
from pydantic import BaseModel

from afterwit.agent import Budget, SchemaCheck, refine_sync


class Order(BaseModel):
    sku: str
    counts: list[int]


@pytest.fixture(params=[Order, Order.model_json_schema()], ids=["pydantic", "json schema"])
def check(request):
    return SchemaCheck(request.param)


@pytest.mark.parametrize(
    "draft", ['{"sku": "a", "counts": [1]}', {"sku": "a", "counts": []}, Order(sku="a", counts=[])]
)
def test_text_data_and_models_that_fit_pass(check, draft):
    assert check(draft).score == 1


def test_each_misfit_is_named_with_its_place(check):
    verdict = check({"counts": [1, "many"]})
    assert (verdict.score, "sku" in verdict.feedback, "counts.1" in verdict.feedback) == (0, True, True)


@pytest.mark.parametrize(
    "draft", ["", "```json\n{}\n```", "NaN", "[" * 100_000, "\ud800", object()], ids=range(6)
)
def test_what_is_not_json_fails_and_says_so(check, draft):
    verdict = check(draft)
    assert (verdict.score, "not JSON" in verdict.feedback) == (0, True)


def test_feedback_is_bounded(check):
    assert len(check({"sku": "a", "counts": ["x" * 5000] * 500}).feedback) < 13_000


def test_a_broken_schema_is_refused_at_once():
    with pytest.raises(ValueError, match="not a JSON Schema"):
        SchemaCheck({"type": "thing"})


def test_a_reference_outside_the_schema_is_not_fetched_and_never_passes(tmp_path):
    (tmp_path / "anything.json").write_text("{}")
    check = SchemaCheck({"$ref": (tmp_path / "anything.json").as_uri()})
    assert not refine_sync(lambda _: "1", check, budget=Budget(tries=1)).passed
