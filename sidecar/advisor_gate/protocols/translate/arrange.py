"""Putting a conversation into the order that providers insist on."""

from advisor_gate.protocols.translate.form import Message, Part, Result, Text, Thought, text_of


def arranged(messages: list[Message], kind: str) -> tuple[str, list[Message]]:
    """The opening system text, and turns that alternate, with results directly after their calls.

    Many chat templates, and all but the newest Claude models, refuse a system message once the conversation
    has begun. Except in Responses, it stays in its place as a marked note in the user's turn.
    """
    opening: list[Part] = []
    turns: list[Message] = []
    for message in messages:
        role, parts = message.role, message.parts
        for part in parts:  # nearly every message is kept whole, which this finds out soonest
            if _is_void(part, kind):
                parts = [part for part in parts if not _is_void(part, kind)]
                break
        if not parts:
            continue
        if role == "system":
            if not turns:
                opening += parts
                continue
            if kind != "responses":
                role, parts = "user", [Text(f"<system-reminder>\n{text_of(parts)}\n</system-reminder>")]
        if role != "assistant" and turns and type(turns[-1].parts[-1]) is Thought:
            _trim(turns)
        if turns and turns[-1].role == role:
            turns[-1].parts += parts
        else:
            turns.append(Message(role, parts))
    if turns and type(turns[-1].parts[-1]) is Thought:
        _trim(turns)
    for turn in turns:
        if turn.role == "user" and len(turn.parts) > 1:
            turn.parts.sort(key=lambda part: type(part) is not Result)
    return text_of(opening), turns


def _is_void(part: Part, kind: str) -> bool:
    if type(part) is Text:
        return not part.text or part.text.isspace()
    return type(part) is Thought and part.kind != kind


def _trim(turns: list[Message]) -> None:
    """Reasoning that led to nothing is refused. In Chat it may come last, since a turn has no order."""
    parts = turns[-1].parts
    if all(type(part) is Thought for part in parts):
        turns.pop()
    else:
        while type(last := parts[-1]) is Thought and last.kind != "chat":
            parts.pop()
