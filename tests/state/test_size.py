"""A state file that has grown large forgets the conversations that have been idle longest."""

import os
import time

from advisor_gate.config.schema import State
from advisor_gate.state import open_store, recordings, sqlite_records
from advisor_gate.state.records import DAY
from tests.state.stores import put


async def test_a_large_file_gives_up_idle_plans_and_keeps_those_in_use(tmp_path, monkeypatch):
    store, now = open_store(State(url=f"sqlite://{tmp_path}/state.db")), time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    await recordings.keep(store, "task", [b"A conversation."])
    for number in range(1000):
        now += 60
        await put(store, f"plan {number}", os.urandom(4000))
    now += 3 * DAY
    await store.get(["plan 0"])

    async def left_under(most_bytes):
        monkeypatch.setattr(sqlite_records, "MAX_BYTES", most_bytes, raising=False)
        while await store.records.tidy():
            pass
        values = await store.get([f"plan {number}" for number in range(1000)], renew=False)
        return [number for number, value in enumerate(values) if value]

    assert len(await left_under(2**30)) == 1000
    in_use, oldest, *_, newest = await left_under(2 * 2**20)
    assert (in_use, newest) == (0, 999) and 400 < oldest < 900
    assert await left_under(1) == [0]
    assert [task async for task, _ in recordings.kept(store)] == ["task"]
    await store.close()
