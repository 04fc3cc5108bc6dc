from tests.faults import promises
from tests.faults.mutations import MUTATIONS, mutated
from tests.faults.run import run

INJECTED = ("cut", "reset", "stall", "status", "garbage", "error", "disconnect", "reload", "kill -9")
REFUSED = ("refused re-run", "refused plan", "rate limit")
CHANGED = ("forked", "copied", "blanked", "slid", "summarised", "annotated", "given a new token")
EXERCISED = (
    *(f"injected {fault}" for fault in (*INJECTED, *REFUSED)),
    *(f"conversations {change}" for change in CHANGED),
    *("reviews approve", "reviews redo", "plans restored", "executor calls to spare"),
    *("batches with sessions", "batches without sessions"),
    *("held turns served after a failed re-run", "reviews asked again after a rate limit"),
)


async def test_every_promise_is_kept_through_a_short_run_of_faults(tmp_path):
    referee, _, _ = await run(turns=1500, seed=1, folder=tmp_path)

    assert not referee.examples
    assert not [name for name in EXERCISED if not referee.seen[name]]


def test_every_promise_has_a_mutation():
    every_promise = {text for name, text in vars(promises).items() if name.isupper()}

    assert {mutation.promise for mutation in MUTATIONS.values()} == every_promise


def test_every_mutation_still_applies(tmp_path):
    for name, mutation in MUTATIONS.items():
        source = mutated(mutation, tmp_path / name)
        assert mutation.new in (source / "advisor_gate" / mutation.file).read_text()
