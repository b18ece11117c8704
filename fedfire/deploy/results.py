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
    out, summary = out or Path("runs", f"{name}-{int(run.name)}"), RunFolder(run).summary()
    if not out.exists():
        shutil.copytree(run, partial := out.with_name(f".{out.name}.partial"), dirs_exist_ok=True)
        partial.replace(out)
    elif not RunFolder(out).is_finished or RunFolder(out).summary() != summary:
        raise FedfireError(f"{out} holds something else; name a new folder with --out.")
    return int(run.name), RunFolder(out)
