import asyncio

from advisor_operator.cache import Key
from advisor_operator.workqueue import WorkQueue

BAD, GOOD = Key("team", "bad"), Key("team", "good")


async def work_until(queue, handle, done):
    workers = [asyncio.create_task(queue.work(handle)) for _ in range(3)]
    await done.wait()
    for worker in workers:
        worker.cancel()
    await asyncio.wait(workers)


async def test_changes_during_a_reconcile_cause_one_more_and_never_two_at_once():
    queue, steps, done = WorkQueue(), [], asyncio.Event()

    async def handle(key):
        steps.append("start")
        if len(steps) == 1:
            queue.add(key)
            queue.add(key)
        await asyncio.sleep(0)
        steps.append("end")
        if len(steps) == 4:
            done.set()

    queue.add(GOOD)
    await work_until(queue, handle, done)

    assert (steps, len(queue)) == (["start", "end", "start", "end"], 0)


async def test_a_failing_route_is_retried_and_holds_up_no_other():
    queue, seen, done = WorkQueue(), [], asyncio.Event()

    async def handle(key):
        seen.append(key)
        if seen == [BAD]:
            raise RuntimeError("a bug")
        if key == BAD:
            done.set()

    queue.add(BAD)
    queue.add(GOOD)
    await work_until(queue, handle, done)

    assert seen == [BAD, GOOD, BAD]


async def test_work_cut_short_by_a_lost_lead_is_still_waiting_afterwards():
    queue, started = WorkQueue(), asyncio.Event()

    async def handle(key):
        started.set()
        await asyncio.Event().wait()

    queue.add(GOOD)
    await work_until(queue, handle, started)

    assert len(queue) == 1
