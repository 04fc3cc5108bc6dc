"""Budgets, REDO memory and the review trail, behind one interface."""

from pathlib import Path

from platformdirs import user_state_path

from advisor_gate.config.schema import State
from advisor_gate.state.sqlite import SQLiteStore
from advisor_gate.state.store import Store, StoreError


def open_store(settings: State, *, read_only: bool = False) -> Store:
    """Raises StoreError for what is wrong with the settings. A server that is down is no error yet.

    `read_only` is for reading the trail: it creates no state file, and changes none.
    """
    if settings.url is None:
        return SQLiteStore(user_state_path("advisor-gate") / "state.db", settings, read_only=read_only)
    if settings.url.startswith("sqlite:"):
        return SQLiteStore(Path(settings.url.removeprefix("sqlite://")), settings, read_only=read_only)
    try:
        from advisor_gate.state.valkey import ValkeyStore
    except ImportError:
        raise StoreError("a redis:// state needs the valkey extra: install advisor-gate[valkey]") from None
    return ValkeyStore(settings)
