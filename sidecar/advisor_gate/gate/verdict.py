"""What the advisor's answer means.

A verdict is a statement of APPROVE or REDO: not a question, a denial, a quotation or a mention. An answer
that states both, or neither, has none. No verdict is always better than the wrong one, and
the advisor is then asked again. So a wording that could mean either needs no rule here.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import msgspec

_NO_PLAN = "Check your work against the task, and finish whatever is missing."
_CONTEXT = 100  # characters on each side of a word that say how it is used


def _any_case(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.VERBOSE)


_WORD = _any_case(r"(?<![a-z0-9]) (?<![a-z0-9][-_]) (?:(approved?)|redo) (?![a-z0-9]|[-_][a-z0-9])")
_MARKUP = re.compile(r"</?\w+>|<\|\w+\|>|\\\w+\{|\[[xX]\]|[*_`\"'#(){}\[\]\u2705\u2714\ufe0f]")
_NAMES_A_VERDICT = r"(?:.*[\W_])?(?:verdict|decision|answer)(?:[ ]is)?\W*"
# What may stand before a statement in its sentence: a label, or words that lead to a conclusion.
_LEAD = _any_case(
    rf"""\W* (?:\d\W+)? (?:
        (?P<label> (?:\w+[ ]){{0,3}}\w+[ ]?[:\uff1a=] | {_NAMES_A_VERDICT} )
        | i(?:[ ]recommend(?:[ ]a)?)? | (?:.*\W)?(?:so|therefore|thus|hence),?
        | (?:this|it)[ ](?:needs|requires)[ ]a
    )? [ ]*"""
)
# Orders and loans are approved too, so most labels do not make a verdict of that word.
_VERDICT_LABEL = _any_case(
    rf"""{_NAMES_A_VERDICT}
    | (?:(?:my|the|final|overall|review)[ _])*
      (?:outcome|review|assessment|result|recommendation|conclusion|judge?ment|status|action)\W*"""
)
_SAYS_SOMETHING = re.compile(r"[.!?]|\w+\W+\w+\W+\w")  # more than a heading does
_NOT_NOW = _any_case(r"\b(?:previous|earlier|prior|last|expected)(?:[ ]\w+){0,2}\W*$")
_IMPERATIVE = re.compile(r" (?:the|it|this|that|your|all|every\w*|step|and|with|because|by)\b")
_OPENS_A_PLAN = re.compile(r"REDO [A-Z][a-z]")
_QUOTATION = _any_case(r"(?:^\s*[|>~]|\[[ ]\]|~~|(?:print|say|said|wrote|output|line|\bnot)\w*\s*:)[^\n]*\Z")
_ALONE = re.compile(r"[ \t\r]*+(?:\n|\Z|[.!;]++(?=\s|\Z)|\u3002)")
_HEADING = re.compile(r"[ ]*+(?:[:,\uff1a\u2013\u2014]|-(?=\s))")
_DENIAL = _any_case(
    r"""[ ]*(?:\?|(?:or|/|\||vs\.?)[ ]?(?:approve|redo)\b)
    | [ ]+(?:is|isnt|was|would|wouldnt|seems|means)\b
    | [ ]*[:=-]?[ ]*(?:not|un)[ ]?(?:needed|necessary|required|warranted|applicable)
        [ ]*+(?:[^\w ]|\Z|(?:here|now|any|as|at|because|since|for|in|this)\b)
    | (?:[ ](?:needed|necessary|required))?[ ]*[:=?-][ ]*(?:no|nope|false|none|n/a|never)
        [ ]*(?:[.,;!\n]|-[ ]|\Z)"""
)
_PRAISE = r"looks[ ](?:good|correct|fine|right)|lgtm|all[ ]good"
# An approval must be wholehearted, since it lets the work out.
_AGREES = _any_case(rf"[ ]+(?:{_PRAISE}|(?:because|since|the[ ]work)\b|(?-i:[A-Z]))")
_RESERVATION = _any_case(
    r"""[^\w\n]*(?:but[ ])?(?:only|if|once|after|when|unless|provided|pending|not|nope|withheld|denied|null|0
    |no(?![ ](?:\w+[ ])?(?:(?:is|was|are|were)[ ])?
        (?:issue|problem|change|concern|need|redo|further|objection|fix|regression)))\b"""
)
_DISSENT = _any_case(
    r"""\u274c | \b(?:wait,|actually,?[ ]no|on[ ]reflection|(?:send(?:[ ]it)?|sent[ ]it)[ ]back\b)
    | \b(?:sent|go)[ ]back\b(?![ ]to[ ]the[ ](?!agent|executor|model|assistant))
    | (?:(?P<dismissed>\[[ ]\][ ]|\b(?:no|not|nothing|without|than)[ ]
        (?:(?:needs?|reason)[ ])?(?:(?:for|to)[ ])?(?:a[ ])?
        |\b(?:earlier|previous|last|prior|my|the)[ ]))?\bredo\b(?![ ](?:is[ ])?(?:not|isn|unnecessary))"""
)
_APPROVES = _any_case(rf"(?:{_PRAISE})(?!,?[ ](?:but|except))|(?:\b(?:is|i)[ ]|[.!,]\s+)approv(?:ed?|ing)\b")
_WHOLE_SENTENCES = re.compile(r".*(?:[^\W\d][.!?](?=\s)|(?=\n))", re.DOTALL)
_PLAN_START = re.compile(
    r"""[*_`"'\])}]*+(?:</\w+>)?(?:[:.,;!\uff1a][*_`]*+|[ ]*+[-:](?=\s)|[ ]*+[\u2013\u2014])?"""
)
_OBJECT = msgspec.json.Decoder(dict[str, object])

Word = Literal["approve", "redo"]


class Verdict(msgspec.Struct, frozen=True):
    word: Word
    plan: str = ""


class _Statement(NamedTuple):
    word: Word
    start: int
    end: int
    opens: bool  # nothing but a label precedes it


def read_verdict(text: str, cut: bool = False) -> Verdict | None:
    """`text` has no thinking in it. `cut` says that it stopped early, say at the token limit."""
    text = _unwrapped(text.strip())
    statements = list(_statements(text))
    if len({each.word for each in statements}) != 1:
        return None
    word, start, end, opens = statements[0]
    # What was cut off could have taken it back, or it could have been thinking all along.
    if cut and not (opens and text[start:end].isupper()):
        return None
    if word == "approve":
        dissent = (found for found in _DISSENT.finditer(text, end) if not found["dismissed"])
        return None if any(dissent) else Verdict("approve")
    plan = _PLAN_START.sub("", text[end:], count=1).strip()
    if cut:
        return Verdict("redo", f"{_whole_sentences(plan)}\n{_NO_PLAN}".strip())
    reasons = "" if opens else _whole_sentences(text[:start]) or text[:start].strip()
    return Verdict("redo", f"{reasons}\n{plan}".strip() or _NO_PLAN)


def _unwrapped(text: str) -> str:
    """An answer that is one block of code, or one JSON object, as plain lines."""
    if text.startswith("```") and text.endswith("```") and text.count("```") == 2:
        text = text[3:-3].removeprefix("json").removeprefix("text").strip()
    try:
        fields = _OBJECT.decode(text)
    except (ValueError, RecursionError):
        return text
    values = [value for name, value in fields.items() if _may_state(name, value)]
    lines = [each for value in values for each in (value if isinstance(value, list) else [value])]
    said = [line for line in lines if isinstance(line, str)]
    return "\n\n".join(sorted(said, key=lambda line: not _WORD.fullmatch(line)))


def _may_state(label: str, word: object) -> bool:
    """False for a verdict's word that its label makes something else of."""
    if not isinstance(word, str) or not _WORD.fullmatch(word):
        return True
    return not _NOT_NOW.search(label) and (
        word in ("APPROVE", "REDO") or bool(_VERDICT_LABEL.fullmatch(label))
    )


def _statements(text: str) -> Iterator[_Statement]:
    for found in _WORD.finditer(text):
        start, end = found.span()
        after = _MARKUP.sub("", text[end : end + _CONTEXT])
        place = _place(found, after)
        if place is None or _DENIAL.match(after):
            continue
        shouted, opens = found[0].isupper(), place == "opening"
        set_apart = _ALONE.match(after) or (_HEADING.match(after) and (shouted or place != "sentence"))
        if found[1]:
            explained = shouted and opens and (_AGREES.match(after) or text.startswith(" (", end))
            if (set_apart or explained) and not _RESERVATION.match(after):
                yield _Statement("approve", start, end, opens)
        else:
            # "Redo the migration" is one, and "Redo button works now" is not.
            orders = (shouted or (opens and _IMPERATIVE.match(after))) and not _APPROVES.search(text, end)
            if set_apart or orders or (opens and _OPENS_A_PLAN.match(text, start)):
                yield _Statement("redo", start, end, opens)


def _place(found: re.Match[str], after: str) -> Literal["opening", "label", "sentence"] | None:
    """What the word begins or follows. None if what precedes it makes it no statement."""
    written = found.string[max(found.start() - _CONTEXT, 0) : found.start()]
    before = _MARKUP.sub("", written)
    above, _, line = before.rpartition("\n")
    sentence = re.split(r"[.!?]\s", line)[-1]
    lead = _LEAD.fullmatch(sentence)
    if not lead or _QUOTATION.search(written.rpartition("\n")[2]):
        return None
    if lead["label"] and not _may_state(lead["label"], found[0]):
        return None
    if above.strip() and not line.strip() and not _may_follow(above, written, not after.strip(" .\n")):
        return None
    is_first = found.start() < _CONTEXT and not _SAYS_SOMETHING.search(before.removesuffix(sentence))
    if is_first and (lead["label"] or len(sentence) < 8):
        return "opening"
    return "label" if lead["label"] else "sentence"


def _may_follow(above: str, written: str, is_last: bool) -> bool:
    """Whether a line can be a statement of its own, and not the rest of the line above or a quotation."""
    previous = above.rstrip().rpartition("\n")[2]
    if (
        _QUOTATION.search(previous)
        or written.rstrip().endswith("```")
        or re.search(r"(?i)(?:\bnot|nt|\bbe)$", previous)
    ):
        return False
    return (
        is_last
        or above.endswith("\n")
        or previous.endswith((".", "!", "?", ":"))
        or len(previous.split()) <= 2
    )


def _whole_sentences(text: str) -> str:
    found = _WHOLE_SENTENCES.match(text)
    return found[0].strip() if found else ""
