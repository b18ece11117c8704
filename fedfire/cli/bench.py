"""The command that runs a suite."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedfire.cli.options import Weights, assignments
from fedfire.cli.output import say, say_table
from fedfire.core.errors import FedfireError
from fedfire.suites import shipped_names
from fedfire.training.tasks import TASKS


def bench(
    suite: Annotated[str, Argument(help=f"A TOML file, or {', '.join(shipped_names())}.")],
    data: Annotated[
        list[str] | None,
        Option(metavar="[TASK=]PATH", help="A task's data. Research tasks are downloaded without."),
    ] = None,
    quick: Annotated[bool, Option("--quick", help="The quick size, not the paper's.")] = False,
    set_: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Replace an axis. Repeat it for more values."),
    ] = None,
    weights: Weights = None,
    out: Annotated[Path, Option(help="The results of all suites.")] = Path("runs/bench"),
    workers: Annotated[
        int | None, Option(min=1, help="Runs at once. One a core otherwise. 1 starts no Ray.")
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Use this Ray cluster instead of one machine.")
    ] = None,
) -> None:
    """Run a grid of simulations over several seeds. Finished runs are never repeated."""
    from fedfire.suites.output import result_tables, write_results
    from fedfire.suites.runner import SuiteRunner
    from fedfire.suites.suite import find_suite

    plan, path = find_suite(suite)
    changes = _axes(set_ or [])
    if weights:
        changes["weights"] = [str(weights)]
    cells = plan.cells(changes, quick=quick, folder=path.parent)
    datasets = _datasets(data or [], {cell.settings.task for cell in cells})
    folder = out / (f"{path.stem}-quick" if quick else path.stem)

    runner = SuiteRunner(cells, datasets, out)
    try:
        runner.run(ray, workers)
    finally:
        outcomes = runner.outcomes()
        write_results(folder, plan, outcomes)

    for table in result_tables(plan, outcomes):
        say(f"{table.spec.title}: {table.legend}".removesuffix(": "))
        rows = ([*map(str, row), *statistics] for row, statistics in table.rows.items())
        say_table(table.heading, rows, names=len(table.spec.rows))
        say()
    say(f"The report is {folder / 'report.html'}, with CSV files beside it.")

    failed = sum(bool(outcome.failure) for outcome in outcomes)
    if failed:
        raise FedfireError(
            f"{failed} of {len(outcomes)} cells failed, and the report says why; "
            "the same command tries only those again."
        )


def _axes(texts: list[str]) -> dict[str, list[bool | int | float | str]]:
    from fedfire.core.toml_config import plain_key

    axes: dict[str, list[bool | int | float | str]] = {}
    for text in texts:
        ((key, written),) = assignments([text], "--set").items()
        axes.setdefault(plain_key(key), []).append(_value(written))
    return axes


def _value(written: str) -> bool | int | float | str:
    """Numbers and truth values, as they would be in the file. Anything else is text."""
    try:
        value = json.loads(written)
    except ValueError:
        return written
    return value if isinstance(value, int | float) else written


def _datasets(texts: list[str], tasks: set[str]) -> dict[str, Path]:
    from fedfire.training.settings.specs import spelt_out

    datasets: dict[str, Path] = {}
    tasks = {task.partition(":")[0] for task in tasks}  # Their options share one data set.
    for text in texts:
        name, _, path = text.partition("=")
        task = spelt_out("task", name) if path else None
        if task and task in {*TASKS, *tasks}:
            datasets[task] = Path(path).expanduser()
        elif len(tasks) == 1:
            (only_task,) = tasks
            datasets[only_task] = Path(text).expanduser()
        else:
            raise FedfireError(
                f"The suite has the tasks {', '.join(sorted(tasks))}; "
                f"write --data TASK={text}, or choose one with --set task=TASK."
            )
    return datasets
