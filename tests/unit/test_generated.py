import json

import jsonschema
import pytest

from tests.support import generated
from tests.support.data import ROOT


def test_schemas_and_references_have_not_drifted_from_the_code():
    stale = [name for name, text in generated.files().items() if (ROOT / name).read_text() != text]
    assert stale == [], "run `make generate`"


@pytest.mark.parametrize(
    "example", sorted((ROOT / "schemas" / "examples").iterdir()), ids=lambda path: path.name
)
def test_each_example_meets_its_schema(example):
    validator = jsonschema.Draft202012Validator(
        json.loads((ROOT / "schemas" / f"{example.stem}.schema.json").read_text())
    )
    text = example.read_text()
    for document in text.splitlines() if example.suffix == ".jsonl" else [text]:
        assert list(validator.iter_errors(json.loads(document))) == []
    assert not validator.is_valid({})
