import genai_prices
import pytest

from advisor_gate.config.errors import ConfigError
from advisor_gate.config.prices import cost_of
from advisor_gate.config.resolve import resolve, validate
from advisor_gate.gate.conversation import Usage


def advisor(model, url="http://127.0.0.1:1", router=None, **route):
    targets = {"type": "advisor", "executor_target": "small", "advisor_target": "big"}
    table = {
        "providers": {"p": {"kind": "chat", "base_url": url, "auth": "none"}},
        "routes": [{"model": "big", "upstream_model": model, "provider": "p", **route}],
        "models": [{"id": "m", "router": targets | (router or {})}],
    }
    return resolve(validate(table, "gate.toml"), None).gates["m"].advisor


def test_a_routes_price_beats_the_list_and_the_cache_has_prices_of_its_own():
    usage = Usage(input=10_000, output=100, cached=6000, cache_write=3000)
    price = {"input": 2, "output": 10}
    assert cost_of(advisor("gpt-5", price=price), usage) == 0.021
    assert cost_of(advisor("gpt-5", price=price | {"cache_read": 0, "cache_write": 3}), usage) == 0.012


@pytest.mark.parametrize("tokens", [10_000, 200_000, 200_001])
@pytest.mark.parametrize(
    ("model", "url", "provider"),
    [
        ("claude-sonnet-4-5", "https://api.anthropic.com", "anthropic"),
        ("claude-sonnet-4-5", "http://proxy.internal", "anthropic"),
        ("gpt-5", "https://api.openai.com/v1", "openai"),
        ("anthropic/claude-sonnet-4.5", "https://openrouter.ai/api/v1", "openrouter"),
        (
            "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "https://bedrock-runtime.us-east-1.amazonaws.com",
            "aws",
        ),
    ],
)
def test_list_prices_agree_with_the_librarys_own_sums(model, url, provider, tokens):
    theirs = genai_prices.Usage(
        input_tokens=tokens, output_tokens=700, cache_read_tokens=5000, cache_write_tokens=2000
    )
    expected = float(genai_prices.calc_price(theirs, model, provider_id=provider).total_price)
    assert cost_of(advisor(model, url), Usage(tokens, 700, 5000, 2000)) == pytest.approx(expected)


def test_an_unknown_model_is_unpriced_and_cannot_have_a_daily_limit():
    assert cost_of(advisor("our-own"), Usage(100, 10)) is None
    with pytest.raises(ConfigError, match=r"max_cost_per_day: 'big' has no price"):
        advisor("our-own", router={"max_cost_per_day": 5})


@pytest.mark.parametrize(
    ("model", "vendor"), [("gpt-oss-120b", "api.openai.com"), ("devstral-small", "api.mistral.ai")]
)
def test_a_model_that_anyone_can_host_has_its_vendors_price_only_at_its_vendor(model, vendor):
    assert cost_of(advisor(model, f"https://{vendor}/v1"), Usage(100, 10))
    assert cost_of(advisor(model, "http://vllm.internal:8000/v1"), Usage(100, 10)) is None
