"""Config files that change under a running gate.

Each file keeps its own last good version, so that one bad file holds back no other.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from hashlib import sha256
from pathlib import Path
from threading import Event

from advisor_gate.config.errors import ConfigError
from advisor_gate.config.flags import Flags
from advisor_gate.config.load import Snapshot, Source, combine, read


class ConfigFiles:
    snapshot: Snapshot

    def __init__(self, paths: Sequence[Path], flags: Flags, last_good: Path | None = None) -> None:
        self._paths, self._flags, self._last_good = paths, flags, last_good
        self._in_force: dict[Path, Source] = {}
        self._saved: Snapshot | None = None
        self.refused: dict[Path, str] = {}
        try:
            self._adopt({path: Source.of(path, read(path)) for path in paths})
        except ConfigError as error:
            if last_good is None:
                raise
            try:
                self._adopt({path: Source.of(path, read(last_good / copy_name(path))) for path in paths})
            except ConfigError:
                raise error from None
            self.refresh()

    def _adopt(self, changes: dict[Path, Source]) -> None:
        sources = self._in_force | changes
        try:
            snapshot = combine([sources[path] for path in self._paths], self._flags)
        except (OSError, RuntimeError, ValueError) as error:  # a path or an address that the system refuses
            raise ConfigError(f"{', '.join(map(str, changes))}: {error}") from None
        if self._in_force:
            _check_addresses(self.snapshot, snapshot, self._paths[0])
        self.snapshot, self._in_force = snapshot, sources

    def refresh(self) -> None:
        """Applies what has changed and is valid, and lists the rest in `refused`."""
        changes, self.refused = {}, {}
        for path in self._paths:
            try:
                if (data := read(path)) != self._in_force[path].data:
                    changes[path] = Source.of(path, data)
            except ConfigError as error:
                self.refused[path] = str(error)
        if not changes:
            return
        try:
            self._adopt(changes)  # together first: a model may have moved from one file to another
        except ConfigError:
            for path, source in changes.items():
                try:
                    self._adopt({path: source})
                except ConfigError as error:
                    self.refused[path] = str(error)

    def save(self) -> None:
        """Keeps the files in force for the next start, which may find them changed for the worse."""
        if self._last_good is None or self._saved is self.snapshot:
            return
        self._saved = self.snapshot
        self._last_good.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, source in self._in_force.items():
            copy = self._last_good / copy_name(path)
            draft = copy.with_suffix(".new")
            draft.touch(0o600)
            draft.write_bytes(source.data)
            draft.replace(copy)

    async def changes(self) -> AsyncIterator[object]:
        """Ticks when a file may have changed. Folders are watched: editors and the kubelet replace files."""
        from watchfiles import watch  # imported once the gate is ready, to start sooner

        folders, stop = {path.parent for path in self._paths}, Event()
        # The timeout catches what no event reports, such as a key file that appears elsewhere.
        ticks = watch(
            *folders,
            watch_filter=lambda _, changed: Path(changed).name in {"..data", *(p.name for p in self._paths)},
            recursive=False,
            debounce=400,
            step=100,
            stop_event=stop,
            rust_timeout=2000,
            yield_on_timeout=True,
        )
        try:
            while True:
                yield await asyncio.to_thread(next, ticks, None)  # `awatch` would load 1 MiB of anyio
        finally:
            stop.set()


def copy_name(path: Path) -> str:
    return f"{sha256(os.fsencode(path.absolute())).hexdigest()[:16]}.toml"


def _check_addresses(old: Snapshot, new: Snapshot, path: Path) -> None:
    for key in ("bind", "metrics_bind"):
        if getattr(old.server, key) != getattr(new.server, key):
            raise ConfigError(f"{path}: server.{key}: a running gate cannot move; restart it, or undo this")
