"""Many runs through many gated models, several at a time."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from advisor_gate.config.resolve import Gate
from advisor_gate.replay.estimate import Estimate
from advisor_gate.replay.play import Ask, Played, play
from advisor_gate.replay.run import Run
from advisor_gate.replay.score import Score, score


async def replay(
    runs: Iterable[Run],
    gates: Sequence[Gate],
    done: Callable[[], object],
    *,
    concurrency: int,
    dry_run: bool,
    fresh: bool,
) -> list[Score]:
    """`done` is called after each run of each model. Only the runs being played are in memory."""
    results: dict[str, dict[int, Played]] = {gate.id: {} for gate in gates}
    jobs = ((number, run, gate) for number, run in enumerate(runs) for gate in gates)

    async def work(advisor: Callable[[Gate, Run], Ask]) -> None:
        for number, run, gate in jobs:
            results[gate.id][number] = await play(run, gate.policy, advisor(gate, run))
            done()

    kept: set[str] = set()
    if dry_run:
        await work(lambda gate, _: Estimate(gate).ask)
    else:
        from advisor_gate.replay import asking  # with the HTTP client, which is slow to load

        async with asking.opened(fresh) as verdicts:
            workers = (
                work(lambda gate, run: partial(verdicts.ask, gate, run.id)) for _ in range(concurrency)
            )
            await asyncio.gather(*workers)
        kept = verdicts.kept
    return [
        score(gate, [each for _, each in sorted(results[gate.id].items())], kept, dry_run) for gate in gates
    ]
