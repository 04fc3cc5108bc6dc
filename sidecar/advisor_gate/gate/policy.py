"""The settings of one gate. The TOML schema and the AdvisorRoute CRD both derive from `Policy`."""

from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$", max_length=128)]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Bound = Annotated[int, Field(ge=1, le=2**31 - 1)]


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> Any:
    """RE2 searches in linear time, so no model output can stall the gate."""
    import re2  # most gates have no pattern, and it takes 2 MiB

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(f"{reason}; write an RE2 pattern (no lookaround or backreferences)") from None


def _valid_pattern(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


Pattern = Annotated[str, Field(min_length=1), AfterValidator(_valid_pattern)]


class Settings(BaseModel):
    """A table of settings: immutable, with no unknown keys and no guessing at types."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)


ToolNames = Annotated[list[Annotated[str, Field(min_length=1, max_length=256)]], Field(max_length=256)]
Scope = Literal["task", "session", "prompt", "conversation"]
_ADVISOR_CALLS = 8


class Policy(Settings):
    gate_trigger: Literal["auto", "no_tool_call", "pattern", "tool_call"] = Field(
        default="auto",
        description="What fires a review: any claim that the work is done (auto), a turn that ends with no "
        "tool call, a turn whose text matches the trigger pattern, or a call to the trigger tool.",
    )
    submit_tools: ToolNames = Field(
        default=[], description="More tools whose call hands in the work, under the auto trigger."
    )
    review_tools: ToolNames = Field(
        default=[], description="Names or globs of tools whose calls are reviewed before they run."
    )
    gate_trigger_pattern: Pattern | None = Field(
        default=None,
        description="An RE2 pattern, searched in the turn's text (pattern trigger) or in the call's input "
        "(tool_call trigger).",
    )
    gate_trigger_tool: Annotated[str, Field(min_length=1)] | None = Field(
        default=None, description="The tool whose call fires a review under the tool_call trigger."
    )
    max_reviews: Bound = Field(
        default=1,
        description="REDOs that a task may have. Under any other budget scope, verdicts for each budget.",
    )
    gate_stall_turns: Count = Field(
        default=0,
        description="Review one turn as a checkpoint once the task has had this many turns, or under any "
        "other budget scope the conversation. 0 is off.",
    )
    gate_min_tool_results: Count = Field(
        default=0,
        description="Tool results that the conversation needs before a reply counts as a claim.",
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
    criteria: Annotated[str, Field(min_length=1)] | None = Field(
        default=None, description="Your own acceptance rules, added to the advisor's prompt."
    )
    redo_feedback_prefix: str | None = Field(
        default=None, description="Replaces the packaged text that stands directly before a REDO plan."
    )
    judge_timeout_ms: Bound = Field(
        default=120_000, description="Milliseconds that one review may take, headers and body."
    )
    judge_max_response_bytes: Bound = Field(default=65_536, description="Largest advisor reply, in bytes.")
    max_judge_calls: Bound | None = Field(
        default=None,
        description="Reviews that one budget may send to the advisor, failed ones included. Unset means 8, "
        "or twice the reviews allowed if that is more.",
    )
    max_cost_per_day: Annotated[float, Field(ge=0, le=1_000_000_000)] | None = Field(
        default=None,
        description="Dollars that this model's reviews may cost in a UTC day, over all gates that share the "
        "state. Past it a review fails as budget_exhausted.",
    )
    gated_max_bytes: Bound = Field(default=67_108_864, description="Largest held turn, in bytes.")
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
        description="Failed reviews after which a budget's turns stream live. Unset means 3 for a gate that "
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
    enforce_percent: int = Field(
        default=100, ge=0, le=100, description="The share of tasks that is enforced. The rest run in shadow."
    )
    budget_scope: Scope | None = Field(
        default=None,
        description="What shares one review budget: a task, a session, one Claude Code prompt, or requests "
        "with the same credential and opening message. Unset means task under auto, and otherwise session.",
    )
    review_rerun: bool | None = Field(
        default=None,
        description="Hold and review a re-run while a review is left. Unset means true under auto.",
    )
    require_approval: bool = Field(
        default=False, description="Refuse a claim that ends up unapproved, so that the agent fails."
    )
    review_without_tools: bool | None = Field(
        default=None,
        description="Whether a request that offers no tools is the agent's own work. Unset under auto, it is "
        "a side request if its caller has lately offered tools.",
    )
    session_headers: list[HeaderName] = Field(
        default=["x-claude-code-session-id", "session-id", "x-session-id"],
        max_length=16,
        description="Request headers that name the session. The first one present counts.",
    )
    record: bool = Field(default=False, description="Keep each task's whole conversation, for replay.")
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
        if trigger in ("auto", "no_tool_call") and pattern is not None:
            raise ValueError('gate_trigger_pattern is unused; set gate_trigger = "pattern" or remove it')
        if trigger != "tool_call" and tool is not None:
            raise ValueError('gate_trigger_tool is unused; set gate_trigger = "tool_call" or remove it')
        return self

    @property
    def auto(self) -> bool:
        return self.gate_trigger == "auto"

    @property
    def scope(self) -> Scope:
        return self.budget_scope or ("task" if self.auto else "session")

    @property
    def reviews_reruns(self) -> bool:
        """An unreviewed re-run could never be approved."""
        return self.require_approval or (self.auto if self.review_rerun is None else self.review_rerun)

    @property
    def advisor_calls(self) -> int:
        return self.max_judge_calls or max(_ADVISOR_CALLS, 2 * self.max_reviews)

    @property
    def longest_request_ms(self) -> int:
        """Each review can add a held turn, and claims, watched calls and a checkpoint are counted apart."""
        reviews = self.max_reviews * (2 if self.review_tools else 1) + (self.gate_stall_turns > 0)
        rounds = reviews if self.reviews_reruns else 1
        return (rounds + 1) * self.gated_max_duration_ms + rounds * self.judge_timeout_ms

    def warnings(self) -> list[str]:
        """Settings that load, and will not do what their author hopes."""
        found = {
            f"max_judge_calls = {self.max_judge_calls} ends reviews before max_reviews = {self.max_reviews}; "
            "raise it or remove it": self.advisor_calls < self.max_reviews,
            "require_approval refuses every task that is sent back, since max_reviews = 1 leaves no review "
            "to approve the fix; raise max_reviews": self.require_approval and self.max_reviews == 1,
            "submit_tools is unused, since gate_trigger is not auto": bool(self.submit_tools)
            and not self.auto,
        }
        return [warning for warning, applies in found.items() if applies]
