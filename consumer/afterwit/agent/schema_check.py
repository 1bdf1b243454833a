"""A check against a pydantic type or a JSON Schema."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Final

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, from_json, to_json

from afterwit.agent.results import Verdict

_MAX_PROBLEMS: Final = 20
_MAX_MESSAGE: Final = 300

_Problems = Callable[[str | bytes], Iterable[tuple[Iterable[object], str]]]


class SchemaCheck:
    """Scores 1 if the draft fits `schema`, and else 0, with each misfit and its place as the feedback.

    `schema` is a JSON Schema as a mapping, or any type that pydantic validates. A text draft is read as JSON.
    """

    def __init__(self, schema: object) -> None:
        self._problems = _by_json_schema(schema) if isinstance(schema, Mapping) else _by_type(schema)
        self.__name__ = "schema"

    def __call__(self, output: object) -> Verdict:
        try:
            text = output if isinstance(output, str | bytes) else to_json(output, by_alias=True)
            from_json(text, allow_inf_nan=False)
        except (ValueError, TypeError, PydanticSerializationError) as error:
            return Verdict(0.0, f"The output is not JSON ({error}). Give JSON alone, with no code fence.")
        lines = [
            f"- {'.'.join(map(str, place)) or 'the whole'}: {_shortened(message)}"[: 2 * _MAX_MESSAGE]
            for place, message in itertools.islice(self._problems(text), _MAX_PROBLEMS)
        ]
        if lines:
            return Verdict(0.0, "\n".join(["The output does not fit the schema:", *lines]))
        return Verdict(1.0)


def _by_type(schema: Any) -> _Problems:
    adapter = schema if isinstance(schema, TypeAdapter) else TypeAdapter(schema)

    def problems(text: str | bytes) -> Iterator[tuple[Iterable[object], str]]:
        try:
            adapter.validate_json(text)
        except ValidationError as error:
            yield from ((problem["loc"], problem["msg"]) for problem in error.errors())

    return problems


def _by_json_schema(schema: Mapping[str, Any]) -> _Problems:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry

    kind = validators.validator_for(dict(schema), default=Draft202012Validator)
    try:
        kind.check_schema(dict(schema))
    except SchemaError as error:
        raise ValueError(f"not a JSON Schema: {error.message}") from None
    # With a registry of its own, the validator fetches no `$ref` from the network.
    validator = kind(dict(schema), registry=Registry(), format_checker=kind.FORMAT_CHECKER)
    return lambda text: (
        (each.absolute_path, each.message) for each in validator.iter_errors(from_json(text))
    )


def _shortened(message: str) -> str:
    """jsonschema quotes the value first, and says what is wrong with it last."""
    half = _MAX_MESSAGE // 2
    return message if len(message) <= _MAX_MESSAGE else f"{message[:half]}…{message[-half:]}"
