"""What a target's tokens cost: its route's `price`, or else the list price that genai-prices bundles.

The list takes a moment to load, so a server calls `load` in a thread before it prices a target that
`needs_list`. It is never updated over the network.
"""

import re
import time
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Protocol

from advisor_gate.gate.conversation import Usage
from advisor_gate.gate.cost import Price, dollars

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

# Some list prices change with the time of day.
_FRESH_SECONDS = 1800
# Their weights are not published, so an unknown host can only be a proxy. Any other may be the user's own.
_NEVER_SELF_HOSTED = re.compile(
    r"claude|gemini|grok-(?![12]\b)|(?:chat)?gpt-(?!oss)|o\d|codex", re.IGNORECASE
)


class _Provider(Protocol):
    @property
    def base_url(self) -> str: ...


class Priced(Protocol):
    """A `Target`."""

    @property
    def model(self) -> str: ...
    @property
    def price(self) -> Price | None: ...
    @property
    def upstream(self) -> _Provider: ...


def load() -> None:
    _tiers("gpt-4o", "", 0)


def needs_list(target: Priced) -> bool:
    return target.price is None


def cost_of(target: Priced, usage: Usage) -> float | None:
    """Dollars for one call, or None if the model has no price."""
    price = target.price
    if price is None:
        tiers = _tiers(target.model, target.upstream.base_url, int(time.time()) // _FRESH_SECONDS)
        price = next((price for above, price in tiers if usage.input > above), None)
    return None if price is None else dollars(price, usage)


@lru_cache(maxsize=1024)
def _tiers(model: str, url: str, period: int) -> list[tuple[int, Price]]:
    """Prices by the input tokens above which they apply, the highest first."""
    listed = _listed(model, url)
    rates = {name: getattr(listed, f"{name}_mtok", None) for name in Price.model_fields}
    rates["web_searches"] = getattr(listed, "web_searches_kcount", None)
    if rates["input"] is None or rates["output"] is None:
        return []
    starts = {-1} | {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    return [
        (start, Price(**{name: _above(start, rate) for name, rate in rates.items() if rate is not None}))
        for start in sorted(starts, reverse=True)
    ]


def _above(tokens: int, rate: Any) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(rate, "base", rate))


def _listed(model: str, url: str) -> "ModelPrice | None":
    import genai_prices

    # The host's own price comes first. Behind a proxy it is the maker's, whose name may be a prefix.
    clues: list[dict[str, Any]] = [{"provider_api_url": url}]
    if _NEVER_SELF_HOSTED.match(model.rpartition("/")[2]):
        clues.append({"provider_id": "litellm"})
    for clue in clues:
        try:
            return genai_prices.calc_price(genai_prices.Usage(), model, **clue).model_price
        except LookupError:
            continue
    return None
