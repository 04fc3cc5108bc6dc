"""What the advisor is asked, and what its answer means."""

import re
from importlib.resources import files
from typing import Literal

from msgspec import Struct

from advisor_gate.gate.policy import Policy

_PROMPTS = files("advisor_gate.gate") / "prompts"
_REVIEWER = (_PROMPTS / "reviewer.md").read_text(encoding="utf-8")
_FEEDBACK_PREFIX = (_PROMPTS / "feedback_prefix.md").read_text(encoding="utf-8")
_NO_PLAN = "Check your work against the task, and finish whatever is missing."

_VERDICT = re.compile(
    r"""
    (?: \s* <think> .*? </think> )?+          # self-hosted models put their thinking in the text
    [\s*_`\#>"'\[(+-]*+
    (?: verdict [\s*_`\#>"'\[(:-]++ )?+
    (approve|redo) (?! [^\W_] | [-_][^\W_] )
    [*_`"'\])]*+ (?: [:.,;!] [*_`]*+ | [ ]*+ [-\u2013\u2014:] (?=\s) | [\u2013\u2014] )?
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


class Verdict(Struct, frozen=True):
    word: Literal["approve", "redo"]
    plan: str = ""


def reviewer_prompt(policy: Policy) -> str:
    return policy.reviewer_system_prompt or _REVIEWER


def read_verdict(text: str) -> Verdict | None:
    found = _VERDICT.match(text)
    if found is None:
        return None
    if found[1].lower() == "approve":
        return Verdict("approve")
    return Verdict("redo", text[found.end() :].strip() or _NO_PLAN)


def feedback(policy: Policy, plan: str) -> str:
    prefix = policy.redo_feedback_prefix
    return (_FEEDBACK_PREFIX if prefix is None else prefix) + plan
