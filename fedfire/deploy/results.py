"""Brings a campaign's run folder home from a member."""

import shutil
from pathlib import Path

from fedfire.cli.output import say, suggest
from fedfire.errors import FedfireError
from fedfire.runs.folder import SUMMARY_FILE, RunFolder


def copy_latest_run(campaigns: Path, name: str, out: Path | None) -> None:
    """``campaigns`` holds, at any depth, the members' run folders; the latest is taken."""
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
    say(f"Campaign {int(run.name)} is in {out}. Its model is {summary.model_sha256}")
    suggest("report", out)
