from tests.faults.run import run


async def test_every_promise_is_kept_through_a_short_run_of_faults(tmp_path):
    referee, _, _ = await run(turns=1000, seed=1, folder=tmp_path)

    assert not referee.examples
    injected = ("cut", "reset", "stall", "status", "garbage", "error", "disconnect", "reload", "kill -9")
    exercised = ("reviews approve", "reviews redo", "plans restored", "executor calls to spare")
    for name in (*exercised, *(f"injected {fault}" for fault in injected)):
        assert referee.seen[name], f"the run had no {name}"
