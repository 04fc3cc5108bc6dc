"""The settings of one gate. The TOML schema and the AdvisorRoute CRD both derive from `Policy`."""

from functools import lru_cache
from typing import Annotated, Any, Literal, Self

import re2
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", max_length=128)]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Bound = Annotated[int, Field(ge=1, le=2**31 - 1)]


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    """RE2 searches in linear time, so no model output can stall the gate."""
    options = re2.Options()
    options.log_errors = False
    return re2.compile(pattern, options)


def _valid_pattern(pattern: str) -> str:
    try:
        compile_pattern(pattern)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(f"{reason}; write an RE2 pattern (no lookaround or backreferences)") from None
    return pattern


Pattern = Annotated[str, Field(min_length=1), AfterValidator(_valid_pattern)]


class Settings(BaseModel):
    """A table of settings: immutable, with no unknown keys and no guessing at types."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


class Policy(Settings):
    gate_trigger: Literal["no_tool_call", "pattern", "tool_call"] = Field(
        default="no_tool_call",
        description="What fires a review: a turn that ends with no tool call, a turn whose text matches "
        "the trigger pattern, or a call to the trigger tool.",
    )
    gate_trigger_pattern: Pattern | None = Field(
        default=None,
        description="An RE2 pattern, searched in the turn's text (pattern trigger) or in the call's input "
        "(tool_call trigger).",
    )
    gate_trigger_tool: Annotated[str, Field(min_length=1)] | None = Field(
        default=None, description="The tool whose call fires a review under the tool_call trigger."
    )
    max_reviews: Bound = Field(default=1, description="Reviews that one session may have.")
    gate_stall_turns: Count = Field(
        default=0,
        description="Review one turn as a checkpoint once the conversation has this many assistant turns. "
        "0 is off.",
    )
    gate_min_tool_results: Count = Field(
        default=0,
        description="Tool results that the conversation needs before the no_tool_call trigger fires.",
    )
    advisor_max_tokens: Bound = Field(default=2048, description="The advisor's output limit, in tokens.")
    advisor_temperature: Annotated[float, Field(ge=0, le=2)] | None = Field(
        default=None, description="The advisor's temperature. Sent only when set; newer models reject it."
    )
    transcript_max_chars: int = Field(
        default=200_000,
        ge=256,
        le=2**31 - 1,
        description="Most characters of transcript that the advisor sees, the held turn included.",
    )
    fail_open: bool = Field(
        default=True, description="When a review fails, serve the held turn (true) or answer 502 (false)."
    )
    reviewer_system_prompt: Annotated[str, Field(min_length=1)] | None = Field(
        default=None, description="Replaces the packaged prompt that asks the advisor for APPROVE or REDO."
    )
    redo_feedback_prefix: str | None = Field(
        default=None, description="Replaces the packaged text that stands directly before a REDO plan."
    )
    judge_timeout_ms: Bound = Field(
        default=120_000, description="Milliseconds that one review may take, headers and body."
    )
    judge_max_response_bytes: Bound = Field(default=65_536, description="Largest advisor reply, in bytes.")
    max_judge_calls: Bound = Field(
        default=8, description="Reviews that one session may send to the advisor, failed ones included."
    )
    gated_max_bytes: Bound = Field(default=8_388_608, description="Largest held turn, in bytes.")
    gated_idle_ms: Bound = Field(
        default=300_000,
        description="Milliseconds that a held turn may go without progress after its headers. "
        "Pings are not progress.",
    )
    gated_max_duration_ms: Bound = Field(
        default=600_000, description="Milliseconds that the executor may take over a held turn."
    )
    max_failed_consults: Bound | None = Field(
        default=None,
        description="Failed reviews after which a session streams ungated. Unset means 3 for a gate that "
        "fails open, and no limit for one that does not.",
    )
    hold_keepalive_ms: Count = Field(
        default=240_000,
        description="Milliseconds of holding after which a streaming client gets headers and pings. "
        "0 is off.",
    )
    mode: Literal["enforce", "shadow"] = Field(
        default="enforce",
        description="enforce holds turns and acts on verdicts; shadow streams live, reviews afterwards "
        "and only records.",
    )
    early_release: bool = Field(
        default=False, description="Stream a turn as soon as it can no longer trip the gate."
    )
    budget_scope: Literal["session", "prompt", "conversation"] = Field(
        default="session",
        description="What shares one review budget: a session, one user prompt, or requests with the same "
        "credential and opening message.",
    )
    session_headers: list[HeaderName] = Field(
        default=["x-claude-code-session-id", "session-id", "x-session-id"],
        max_length=16,
        description="Request headers that name the session. The first one present counts.",
    )
    review_subagents: bool = Field(
        default=False, description="Review subagents too, each on a budget of its own."
    )

    @model_validator(mode="after")
    def _trigger_has_its_keys(self) -> Self:
        trigger, pattern, tool = self.gate_trigger, self.gate_trigger_pattern, self.gate_trigger_tool
        if trigger == "pattern" and pattern is None:
            raise ValueError('gate_trigger = "pattern" needs gate_trigger_pattern; add it')
        if trigger == "tool_call" and tool is None:
            raise ValueError('gate_trigger = "tool_call" needs gate_trigger_tool; add it')
        if trigger == "no_tool_call" and pattern is not None:
            raise ValueError('gate_trigger_pattern is unused; set gate_trigger = "pattern" or remove it')
        if trigger != "tool_call" and tool is not None:
            raise ValueError('gate_trigger_tool is unused; set gate_trigger = "tool_call" or remove it')
        return self
