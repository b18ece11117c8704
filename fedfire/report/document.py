"""The report of one run."""

from datetime import UTC, datetime
from typing import Any

from fedfire import __version__
from fedfire.core.errors import FedfireError
from fedfire.data.dataset.manifest import read_manifest
from fedfire.data.fetch.research_sets import RESEARCH_SETS
from fedfire.data.vocabulary import COMPOSITE, SYNTHETIC
from fedfire.report import curves
from fedfire.report.examination import Examination
from fedfire.report.page import render
from fedfire.report.run import RunHistory
from fedfire.report.timeline import Timeline
from fedfire.report.verdict import findings, headline
from fedfire.training.settings.groups import PATH_FIELDS


def run_page(run: RunHistory, *, pictures: bool = True) -> str:
    timeline = Timeline.of(run)
    test = _test(run, pictures)
    sizes = [size for record in run.records for size in record.payload_bytes.values()]
    return render(
        "run.html",
        run=run,
        settings=run.settings.model_dump(by_alias=True, exclude=PATH_FIELDS),
        synthetic=SYNTHETIC if _is_synthetic(run) else None,
        composite=COMPOSITE if run.is_composite else None,
        headline=headline(run),
        findings=findings(run, timeline, test.get("counts", {})),
        timeline=timeline,
        accuracy=curves.accuracy_plot(run),
        errors=curves.errors_plot(run),
        rules=curves.rules_plot(run),
        heterogeneity=curves.heterogeneity_plot(run),
        traffic=curves.bytes_plot(run),
        sent=sum(sizes),
        updates=len(sizes),
        test=test,
        pictures=pictures,
        version=__version__,
        now=datetime.now(UTC),
    )


def _test(run: RunHistory, pictures: bool) -> dict[str, Any]:
    """Empty until the run has itself used the test split."""
    if run.summary and run.summary.confusion:
        research_set = RESEARCH_SETS.get(run.settings.task)
        numbers = [str(number) for number in range(len(run.summary.confusion))]
        return {
            "classes": research_set.classes if research_set else numbers,
            "confusion": run.summary.confusion,
        }
    if not (run.summary and run.summary.test):
        return {}

    try:
        examination = Examination.of(run.folder)
        return {
            "classes": ["Fire", "No fire"],
            "confusion": examination.confusion,
            "counts": examination.counts,
            "trade_off": examination.trade_off(),
            "mistakes": examination.worst_mistakes(pictures=pictures),
        }
    except FedfireError as error:
        return {"obstacle": str(error)}
    except OSError as error:
        return {"obstacle": f"Cannot read {error.filename}: {error.strerror}."}


def _is_synthetic(run: RunHistory) -> bool:
    summary = run.summary or run.earlier
    if summary:
        return summary.synthetic
    try:
        return read_manifest(run.folder.config().dataset).synthetic
    except (FedfireError, OSError):
        return False
