"""Copies a campaign's run folder from a member."""

import shutil
from pathlib import Path

from fedfire.core.errors import FedfireError
from fedfire.training.runs.folder import SUMMARY_FILE, RunFolder


def copy_latest_run(campaigns: Path, name: str, out: Path | None) -> tuple[int, RunFolder]:
    """``campaigns`` holds the members' run folders, at any depth. Gives its number and copy."""
    finished = sorted(path.parent for path in campaigns.rglob(SUMMARY_FILE))
    if not finished:
        raise FedfireError("No campaign has ended yet; `up --wait` waits for the first.")
    run = max(finished, key=lambda path: path.name)
    number = int(run.name)
    summary = RunFolder(run).summary()

    copy = RunFolder(out or Path("runs", f"{name}-{number}"))
    if not copy.path.exists():
        partial = copy.path.with_name(f".{copy.path.name}.partial")
        shutil.copytree(run, partial, dirs_exist_ok=True)
        partial.replace(copy.path)
    elif not copy.is_finished or copy.summary() != summary:
        raise FedfireError(f"{copy.path} holds something else; name a new folder with --out.")
    return number, copy
