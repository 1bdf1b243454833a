"""The model's settings, and one tiny request to each model that they name."""

import time
from typing import Final

from afterwit.errors import Stop
from afterwit.llm.errors import ModelError, Trouble
from afterwit.llm.model import Model
from afterwit.runtime.stream import Pipeline
from afterwit.settings.critique import CeilingSettings
from afterwit.settings.doctor import DoctorSettings
from afterwit.text.redaction import Redactor
from afterwit.tools.doctor.observations import Observation, Observations

_QUESTION: Final = [{"role": "user", "content": "Reply with the one word: ready"}]
_REPLY_TOKENS: Final = 32
_FIXES: Final[dict[Trouble, str]] = {
    "key_refused": (
        "The key was refused: check the provider's key variable, and the account's credit and access."
    ),
    "no_credit": "The account's quota or credit is used up: add more, or raise its limit.",
    "passing": "Check --api-base, that the server is up and within its rate limit, and --model-timeout.",
}


async def check_model(settings: DoctorSettings, redactor: Redactor) -> Observations:
    try:
        # Raises whatever would keep `run` from starting. Policies have a check of their own.
        async with Pipeline(settings.model_copy(update={"policies": None})):
            pass
    except Stop as error:
        yield Observation(
            "model", "problem", str(error), "`afterwit run` does not start until this is put right."
        )
        return
    if not settings.model:
        yield Observation("model", "ok", "none is set, so rules write the proposals; --model adds critiques")
        return
    for name in CeilingSettings.model_fields:
        if getattr(settings, name) == 0:
            flag = "--" + name.replace("_", "-")
            yield Observation(
                "model", "warning", f"{flag} is 0, so `run` never asks the model", f"Raise {flag}."
            )
    for name, api_base in settings.routes:
        yield await _ask(Model(name, api_base, timeout=settings.model_timeout), redactor)


async def _ask(model: Model, redactor: Redactor) -> Observation:
    began = time.monotonic()
    try:
        completion = await model.complete(_QUESTION, max_tokens=_REPLY_TOKENS)
    except ModelError as error:
        fix = _FIXES.get(error.trouble, "Check the model's name, and --api-base.")
        return Observation("model", "problem", f"{model.name} failed: {redactor.clip(str(error), 400)}", fix)
    finally:
        await model.aclose()
    if not completion.text.strip():
        return Observation(
            "model",
            "warning",
            f"{model.name} answered with no text",
            "Check that --api-base is a chat completions server.",
        )
    return Observation("model", "ok", f"{model.name} answered in {time.monotonic() - began:.1f} s")
