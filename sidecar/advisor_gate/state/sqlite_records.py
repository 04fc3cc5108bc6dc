"""The trail in the state file."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from sqlite3 import Connection

import msgspec
from xxhash import xxh3_64_hexdigest

from advisor_gate.config.schema import State
from advisor_gate.state.records import DAY, KEPT, KINDS, TRIM, Increment, Kind, OldReview, Record, Records
from advisor_gate.state.sqlite_file import StateFile
from advisor_gate.state.store import KEEP_SECONDS

_TOTAL = "shelf = ? AND seconds = ? AND start = ? AND cell = ?"
_TRIM_TOTALS = (
    "DELETE FROM totals WHERE (shelf, seconds, start, cell) IN"
    " (SELECT shelf, seconds, start, cell FROM totals"
    " WHERE shelf = ? AND seconds = ? AND start < ? LIMIT 200)"
)
# Past this size, budgets and plans go before they expire. Recordings have a limit of their own.
MAX_BYTES = 2**30
_USED_BYTES = (
    "SELECT (page_count - freelist_count) * page_size"
    " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
)
_FORGET = (
    "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries"
    " WHERE expires BETWEEN ? AND ? AND key NOT LIKE '%:recording%' ORDER BY expires LIMIT 200)"
)


class SQLiteRecords(Records):
    def __init__(self, file: StateFile, settings: State) -> None:
        self._file, self._namespace, self._keep = file, settings.namespace, settings.keep_reviews
        self._shelves = {kind: f"{settings.namespace}:{kind}" for kind in KINDS}

    def _list(self, name: str) -> str:
        return xxh3_64_hexdigest(f"{self._namespace}:{name}".encode())

    async def load(self, keys: Sequence[tuple[Kind, str]]) -> list[bytes | None]:
        def read(db: Connection) -> list[bytes | None]:
            sql, now = "SELECT value FROM records WHERE shelf = ? AND id = ? AND expires > ?", time.time()
            rows = (db.execute(sql, (self._shelves[kind], id, now)).fetchall() for kind, id in keys)
            return [row[0][0] if row else None for row in rows]

        return await self._file.run(read)

    async def commit(self, records: Sequence[Record], increments: Sequence[Increment]) -> bool:
        def write(db: Connection) -> bool:
            with db:
                db.execute("BEGIN IMMEDIATE")
                if not all(self._put(db, record) for record in records):
                    db.rollback()
                    return False
                for increment in increments:
                    self._add(db, increment)
                for kind, added in Counter(each.kind for each in records if each.old is None).items():
                    self._trim(db, self._shelves[kind], added + TRIM)
            return True

        return await self._file.run(write)

    def _put(self, db: Connection, record: Record) -> bool:
        key = self._shelves[record.kind], record.id
        sql = "SELECT position, lists, expires, value FROM records WHERE shelf = ? AND id = ?"
        held = db.execute(sql, key).fetchone()
        if record.old != (held[3] if held and held[2] > time.time() else None):
            return False
        lists = [self._list(name) for name in record.lists]
        before = {(name, held[0]) for name in held[1].split()} if held else set()
        after = {(name, record.position) for name in lists}
        db.executemany("DELETE FROM lists WHERE list = ? AND position = ?", before - after)
        db.executemany("INSERT OR IGNORE INTO lists VALUES (?, ?)", after - before)
        db.execute(
            "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6)"
            " ON CONFLICT DO UPDATE SET expires = ?3, position = ?4, lists = ?5, value = ?6",
            (*key, record.expires, record.position, " ".join(lists), record.new),
        )
        if not held:
            db.execute(
                "INSERT INTO shelves VALUES (?, 1) ON CONFLICT DO UPDATE SET records = records + 1", key[:1]
            )
        return True

    def _add(self, db: Connection, increment: Increment) -> None:
        key = self._shelves[increment.kind], increment.seconds, increment.start, increment.cell
        held = db.execute(f"SELECT counts FROM totals WHERE {_TOTAL}", key).fetchone()
        counts = msgspec.json.decode(held[0]) if held else {}
        for name, more in increment.counts.items():
            counts[name] = counts.get(name, 0) + more
        if counts := {name: count for name, count in counts.items() if count}:
            db.execute(
                "REPLACE INTO totals VALUES (?, ?, ?, ?, ?)", (*key, msgspec.json.encode(counts).decode())
            )
        else:
            db.execute(f"DELETE FROM totals WHERE {_TOTAL}", key)

    def _trim(self, db: Connection, shelf: str, most: int) -> bool:
        [(size,)] = db.execute("SELECT coalesce(max(records), 0) FROM shelves WHERE shelf = ?", (shelf,))
        # A gate of another namespace may have another limit.
        excess = min(size - self._keep, most) if shelf in self._shelves.values() else 0
        oldest = "SELECT rowid FROM records WHERE shelf = ? AND expires <= ? ORDER BY expires LIMIT ?"
        gone = db.execute(
            f"DELETE FROM records WHERE rowid IN ({oldest}) RETURNING position, lists",
            (shelf, float("inf"), excess) if excess > 0 else (shelf, time.time(), most),
        ).fetchall()
        if gone:
            entries = [(name, position) for position, lists in gone for name in lists.split()]
            db.executemany("DELETE FROM lists WHERE list = ? AND position = ?", entries)
            db.execute("UPDATE shelves SET records = records - ? WHERE shelf = ?", (len(gone), shelf))
        return bool(gone)

    async def tidy(self) -> bool:
        def remove(db: Connection) -> bool:
            more = False
            with db:
                db.execute("BEGIN IMMEDIATE")
                for (shelf,) in db.execute("SELECT shelf FROM shelves").fetchall():
                    more |= self._trim(db, shelf, TRIM)
                    for seconds, kept in KEPT.items():
                        old = shelf, seconds, time.time() - kept
                        more |= db.execute(_TRIM_TOTALS, old).rowcount > 0
                if db.execute(_USED_BYTES).fetchone()[0] > MAX_BYTES:
                    # Each use puts the expiry off, so this spares the last day's, and links that last a day.
                    idle = time.time() + 2 * DAY, time.time() + KEEP_SECONDS - DAY
                    more |= db.execute(_FORGET, idle).rowcount > 0
            return more

        return await self._file.run(remove)

    async def positions(
        self, lists: Sequence[str], above: str, below: str, limit: int, *, rising: bool = False
    ) -> list[str]:
        sql = (
            "SELECT position FROM lists WHERE list = ? AND position > ? AND position < ?"
            f" ORDER BY position {'ASC' if rising else 'DESC'} LIMIT ?"
        )
        found = []
        for name in lists:
            found += [row[0] for row in await self._file.rows(sql, self._list(name), above, below, limit)]
            await asyncio.sleep(0)
        return found

    async def totals(
        self, kind: Kind, seconds: int, start: int, end: int
    ) -> AsyncIterator[tuple[int, bytes]]:
        sql = (
            "SELECT start, CAST('[' || group_concat('[' || cell || ',' || counts || ']') || ']' AS BLOB)"
            " FROM totals WHERE shelf = ? AND seconds = ? AND start >= ? AND start < ?"
            " GROUP BY start ORDER BY start LIMIT 1"
        )
        while rows := await self._file.rows(sql, self._shelves[kind], seconds, start, end):
            yield rows[0]
            start = rows[0][0] + 1

    async def old_reviews(self, after: str | None, limit: int) -> list[OldReview]:
        rows = await self._file.rows(
            "SELECT number, review, expires FROM reviews WHERE namespace = ? AND number > ? AND expires > ?"
            " ORDER BY number LIMIT ?",
            *(self._namespace, int(after or 0), time.time(), limit),
        )
        return [OldReview(str(number), value, expires) for number, value, expires in rows]

    async def adopted(self, mark: str) -> None:
        await self._file.rows(
            "DELETE FROM reviews WHERE namespace = ? AND number <= ?", self._namespace, int(mark)
        )
