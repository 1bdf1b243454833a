import pytest
from pydantic import ValidationError

from afterwit.settings.critique import CritiqueSettings

LOCAL = "http://127.0.0.1:8080/v1"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"api_base": "localhost:8080"}, "starts with http"),
        ({"fallback_model": "openai/spare"}, "needs --model"),
        *(
            ({"price": (price,)}, "NAME=INPUT,OUTPUT")
            for price in ("1,2", "m=1", "m=-1,2", "m=nan,1", "m=$1,2")
        ),
    ],
)
def test_a_bad_setting_is_explained(settings, message):
    with pytest.raises(ValidationError, match=message):
        CritiqueSettings(**settings)


@pytest.mark.parametrize(("fallback", "url"), [("openai/spare", LOCAL), ("anthropic/spare", None)])
def test_the_fallback_shares_the_api_base_only_with_the_same_provider(fallback, url):
    settings = CritiqueSettings(model="openai/local", api_base=LOCAL, fallback_model=fallback)
    assert settings.routes == [("openai/local", LOCAL), (fallback, url)]
