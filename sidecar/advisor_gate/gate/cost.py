"""Tokens in dollars. A model with no price is unpriced, which is never the same as free."""

from collections.abc import Iterable
from typing import Annotated, Literal, get_args

from msgspec import Struct
from pydantic import Field

from advisor_gate.gate.conversation import Usage
from advisor_gate.gate.policy import Settings

Role = Literal["executor", "discarded", "advisor"]
ROLES: tuple[Role, ...] = get_args(Role)
Rate = Annotated[float, Field(ge=0, le=1_000_000)]
_BYTES_PER_TOKEN = 4


class Price(Settings):
    input: Rate = Field(description="Dollars for a million input tokens.")
    output: Rate = Field(description="Dollars for a million output tokens.")
    cache_read: Rate | None = Field(
        default=None, description="Dollars for a million tokens read from the cache. Unset means `input`."
    )
    cache_write: Rate | None = Field(
        default=None, description="Dollars for a million tokens written to the cache. Unset means `input`."
    )
    cache_write_1h: Rate | None = Field(
        default=None, description="The same, for a cache that lasts an hour. Unset means as other writes."
    )
    web_searches: Rate | None = Field(
        default=None, description="Dollars for a thousand searches that the provider runs. Unset means none."
    )


class Spend(Struct, frozen=True, gc=False):
    """What one model was paid in one role. This is a stored format."""

    role: Role
    model: str
    tokens: Usage
    usd: float | None
    estimated: bool = False  # the provider reported no tokens for some of it


def dollars(price: Price, usage: Usage) -> float:
    read = price.input if price.cache_read is None else price.cache_read
    write = price.input if price.cache_write is None else price.cache_write
    fresh = max(usage.input - usage.cached - usage.cache_write, 0)
    millionths = (
        fresh * price.input + usage.cached * read + usage.cache_write * write + usage.output * price.output
    )
    if price.cache_write_1h is not None:
        millionths += min(usage.cache_write_1h, usage.cache_write) * (price.cache_write_1h - write)
    return round(millionths / 1e6 + usage.web_searches * (price.web_searches or 0) / 1000, 9)


def estimate(input_bytes: int, output_bytes: int) -> Usage:
    """For a reply that reports no tokens, as a Chat stream does unless its client asks."""
    return Usage(-(-input_bytes // _BYTES_PER_TOKEN), -(-output_bytes // _BYTES_PER_TOKEN))


def merged(spend: Iterable[Spend]) -> list[Spend]:
    """One entry for each role and model, and a second for any tokens that had no price."""
    sums: dict[object, Spend] = {}
    for new in spend:
        key = new.role, new.model, new.usd is None
        if old := sums.get(key):
            usd = None if old.usd is None or new.usd is None else round(old.usd + new.usd, 9)
            new = Spend(new.role, new.model, old.tokens + new.tokens, usd, old.estimated or new.estimated)
        sums[key] = new
    return list(sums.values())


def total(spend: Iterable[Spend]) -> float | None:
    """The dollars that are known. None if there were tokens, and none of them has a price."""
    amounts = [each.usd for each in spend]
    known = [usd for usd in amounts if usd is not None]
    return None if amounts and not known else round(sum(known, 0.0), 9)


def by_role(spend: list[Spend]) -> dict[Role, float | None]:
    return {role: total(each for each in spend if each.role == role) for role in ROLES}


def unpriced(spend: Iterable[Spend]) -> list[str]:
    return sorted({each.model for each in spend if each.usd is None})
