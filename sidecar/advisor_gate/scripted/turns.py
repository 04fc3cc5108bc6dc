"""What a scripted model reads and says, in no particular protocol."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


@dataclass(frozen=True)
class Call:
    """A tool call. Text as the input makes it a custom tool call in the OpenAI protocols."""

    name: str
    input: Json | str = field(default_factory=dict)
    id: str = field(default_factory=lambda: new_id("call"))


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str = ""
    signature: str = "scripted"
    # "max_tokens" and "refusal" are spelled in each protocol's own way; any other reason is sent as it is.
    stop: str | None = None
    input_tokens: int = 100
    output_tokens: int = 20
    # Blocks or output items in the protocol's own form, such as a server tool's. They precede the text.
    native: Sequence[Json] = ()


@dataclass(frozen=True)
class Part:
    """One piece of a request's history. `id` is a call's or result's id, or a thinking signature."""

    role: str
    kind: Literal["text", "thinking", "call", "result", "other"]
    text: str = ""
    id: str = ""


def pieces(text: str, size: int = 12) -> list[str]:
    """Models stream a few characters at a time, with no regard for words."""
    return [text[start : start + size] for start in range(0, len(text), size)]


def blocks(content: str | list[Json] | None) -> list[Json]:
    """Every protocol lets a string stand for one text block."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(content: str | list[Json] | None) -> str:
    return "".join(block.get("text", "") for block in blocks(content))
