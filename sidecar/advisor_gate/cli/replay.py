"""`advisor-gate replay`."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from advisor_gate.cli import reading
from advisor_gate.cli.options import clear_errors, configure, gate_options

if TYPE_CHECKING:
    from advisor_gate.replay.score import Score
    from advisor_gate.trail.comparison import Interval

_EXAMPLES = Path(__file__).parents[1] / "replay" / "examples.jsonl"
_LISTED_RUNS = 20


@click.command()
@gate_options
@click.option("--dry-run", is_flag=True, help="Show where reviews would land, and their cost. Needs no key.")
@click.option("--examples", is_flag=True, help="Play the few scripted runs that come with the gate.")
@click.option("--recorded", is_flag=True, help="Play what `record = true` has kept.  [default with no RUNS]")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=8,
    show_default=True,
    metavar="N",
    help="Runs at a time.",
)
@click.option("--fresh", is_flag=True, help="Ask again for the verdicts that an earlier replay kept.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every review.")
@click.argument("runs", nargs=-1, type=click.Path(exists=True, path_type=Path))
def replay(
    runs: tuple[Path, ...],
    dry_run: bool,
    examples: bool,
    recorded: bool,
    concurrency: int,
    fresh: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Try an advisor on recorded RUNS, before it reviews a live agent.

    RUNS are files or folders: JSON Lines of `messages` with `passed`, Claude Code's conversation files, or
    Harbor's ATIF. Only the advisor is called. Verdicts are kept, so a second replay pays only for what is
    new. Exits with 1 if a review failed.

    \b
      advisor-gate replay --advisor claude-opus-4-8 --examples --dry-run
      advisor-gate replay --config gate.toml runs.jsonl
    """
    import asyncio

    from advisor_gate.replay import batch, files, recordings
    from advisor_gate.replay.run import BadRun
    from advisor_gate.trail.words import plural, visible

    if not options["paths"]:
        options["executor"] = options["executor"] or options["advisor"]
    with clear_errors(), tempfile.TemporaryDirectory(prefix="advisor-gate-") as folder:
        snapshot, _ = configure(
            options,
            {"bind": "127.0.0.1:0", "client_tokens_env": None},
            calls="none" if dry_run else "advisors",
        )
        gates, paths = list(snapshot.gates.values()), [*runs, *([_EXAMPLES] if examples else [])]
        if not gates:
            raise click.UsageError("the config has no gated model; add a [[models]] entry")
        if recorded or not paths:
            paths.append(copy := Path(folder, "recorded.jsonl"))
            found, place = reading.with_store(
                snapshot.state, lambda store: recordings.export(store, copy), read_only=True
            )
            if not found:
                raise click.UsageError(
                    f"nothing is recorded in {place}; give RUNS or --examples, or set record = true"
                )
        try:
            total = sum(1 for _ in files.runs_in(paths))  # so that a bad line costs nothing
            with _progress(total * len(gates)) as advance:
                played = batch.replay(
                    files.runs_in(paths),
                    gates,
                    advance,
                    concurrency=concurrency,
                    dry_run=dry_run,
                    fresh=fresh,
                )
                scores = asyncio.run(played)
        except BadRun as error:
            raise click.ClickException(visible(str(error))) from None

    if as_json:
        reading.print_json({"models": [s.figures for s in scores], "details": [s.details for s in scores]})
    else:
        reading.print_lines([*_runs(scores, dry_run), *_table(scores, dry_run)])
    errors = [(s.figures.model, *each) for s in scores for each in s.details.errors.items()]
    for model, problem, count in errors:
        failed = plural(count, "review")
        click.echo(f"{model}: {failed} failed, which a second replay tries again: {problem}", err=True)
    if errors:
        raise SystemExit(1)


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], object]]:
    from tqdm import tqdm

    # In a log, a line now and then is enough.
    with tqdm(
        total=total, desc="Replaying", unit="run", mininterval=0.1 if sys.stderr.isatty() else 10
    ) as bar:
        yield bar.update


def _runs(scores: Sequence["Score"], dry_run: bool) -> Iterator[str]:
    from advisor_gate.trail.words import gist

    rows = [("RUN", "REALLY", "TURNS", *(f"REVIEWS OF {each.figures.model}" for each in scores))]
    for stories in list(zip(*(each.details.runs for each in scores), strict=True))[:_LISTED_RUNS]:
        run = stories[0]
        landed = (
            ", ".join(
                f"turn {each.turn}" + ("" if dry_run else f" {each.verdict or 'failed'}")
                for each in story.reviews
            )
            for story in stories
        )
        really = {True: "passed", False: "failed", None: "-"}[run.passed]
        rows.append(
            (gist(run.id, 48), really, str(run.turns), *(gist(each, 60) or "none" for each in landed))
        )
    yield from reading.columns(rows)
    if (more := scores[0].figures.runs - _LISTED_RUNS) > 0:
        yield f"... and {more:,} more; --json lists them all"
    yield ""


def _table(scores: Sequence["Score"], dry_run: bool) -> Iterator[str]:
    from advisor_gate.trail.words import money, percent

    def share(count: int, of: int, interval: "Interval | None") -> str:
        if interval is None:
            return "no such runs"
        return f"{count} of {of}: {percent(count / of)} ({percent(interval[0])} to {percent(interval[1])})"

    def column(score: "Score") -> dict[str, str]:
        figures, details = score.figures, score.details
        counts = {
            "Gated model": figures.model,
            "Advisor": details.advisor,
            "Runs reviewed": f"{figures.reviewed:,} of {figures.runs:,}",
            "Reviews": f"{details.reviews:,}",
            "Advisor input tokens": f"{details.advisor_input_tokens:,}",
        }
        if dry_run:
            return counts | {"Estimated cost": money(figures.cost_usd)}
        return counts | {
            "Failures caught (95% interval)": share(figures.caught, figures.failed, details.caught_interval),
            "Good runs sent back": share(figures.sent_back, figures.passed, details.sent_back_interval),
            "Cost": money(figures.cost_usd),
            "Paid this time": money(details.paid_usd),
        }

    columns = list(map(column, scores))
    yield from reading.columns([(label, *(each[label] for each in columns)) for label in columns[0]])
