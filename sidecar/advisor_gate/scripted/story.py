"""The demo's story: a version bump that misses a file.

Both models decide from the request alone, so one server can play them for any number of agents. The
executor keeps working only while the plan is in its history, which the gate has to put back on each turn.
"""

from collections.abc import Callable

from advisor_gate.scripted.turns import Call, Part, Reply

EXECUTOR, ADVISOR = "scripted-executor", "scripted-advisor"
OLD, NEW = "1.3.0", "1.4.0"
TASK = f"Bump the version from {OLD} to {NEW} everywhere."
FILES = {"pyproject.toml": f'version = "{OLD}"', "app/about.py": f'VERSION = "{OLD}"'}
NO_MATCHES = "no file matches"

CLAIM = f"Done! The version is now {NEW} everywhere."
PLAN = f'Nothing shows "everywhere". Search for {OLD}, fix what you find, and search again.'
FINISH = f"Both files now say {NEW}, and a search for {OLD} finds nothing."
CANNOT_CHECK = "I have no tools to search with, so I cannot confirm that every file is changed."


def executor(history: list[Part], has_tools: bool) -> Reply:
    results = [part.text for part in history if part.kind == "result"]
    if not any(PLAN in part.text for part in history):
        return _bump("pyproject.toml") if has_tools and not results else Reply(CLAIM)
    if not has_tools:
        return Reply(CANNOT_CHECK)
    latest = results[-1] if results else ""
    if latest == NO_MATCHES:
        return Reply(FINISH)
    if latest in FILES:
        return _bump(latest)
    return Reply(calls=[Call("search", {"text": OLD})])


def _bump(path: str) -> Reply:
    return Reply(calls=[Call("replace", {"path": path, "old": OLD, "new": NEW})])


def advisor(history: list[Part], has_tools: bool) -> Reply:
    shown = any(NO_MATCHES in part.text for part in history)
    return Reply("APPROVE" if shown else f"REDO\n{PLAN}")


MODELS: dict[str, Callable[[list[Part], bool], Reply]] = {EXECUTOR: executor, ADVISOR: advisor}
