"""The command that shows a run as a page."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fedfire.cli.output import say
from fedfire.core.errors import FedfireError


def report(
    run: Annotated[
        Path, Argument(help="A run, finished or not, or a node's bundle for its newest campaign.")
    ],
    out: Annotated[Path | None, Option(help="The page. RUN/report.html by default.")] = None,
    pictures: Annotated[
        bool, Option(help="Whether to show the footage of the worst mistakes.")
    ] = True,
    csv: Annotated[Path | None, Option(help="Also write each node's part in each round.")] = None,
) -> None:
    """Write one self-contained HTML page about a run: verdict, nodes, plots and mistakes."""
    out = out or run / "report.html"
    # No file of a run or of a bundle has these endings, so none can be replaced.
    for flag, path, ending in (("--out", out, ".html"), ("--csv", csv, ".csv")):
        if path and (path.suffix.lower() != ending or path.is_dir()):
            raise FedfireError(f"{flag} cannot be {path}; name a file that ends in {ending}.")

    from fedfire.core.storage import write_result
    from fedfire.report.document import run_page
    from fedfire.report.run import read_run
    from fedfire.report.timeline import timeline_csv

    history = read_run(run)
    write_result(out, run_page(history, pictures=pictures).encode())
    if csv:
        write_result(csv, timeline_csv(history))
        say(f"Wrote {csv}.")
    say(f"Open the report in a browser: {out.absolute().as_uri()}")
