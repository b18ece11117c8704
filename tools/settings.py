"""Writes the lists of settings, in the manual and in pyproject.toml, from their groups.

Run it from the repository's root: ``python -m tools.settings``.
"""

from pathlib import Path

from fedfire.flower.run_config import APP_KEYS
from fedfire.training.settings.groups import FIELDS_BY_KEY, GROUPS, KEYS, keys_of
from fedfire.training.settings.task_profiles import BUILT_IN_TASKS, PLUGIN_TASK

ROOT = Path(__file__).parents[1]
MANUAL = ROOT / "docs" / "settings.md"
PROJECT = ROOT / "pyproject.toml"

_MANUAL_MARK = "<!-- The rest is written by `python -m tools.settings`. -->\n"
_RUN_CONFIG_HEADING = "[tool.flwr.app.config]\n"


def expected_files() -> dict[Path, str]:
    """What each file must hold: its own text around the current lists."""
    return {
        MANUAL: _with_tables(MANUAL.read_text()),
        PROJECT: _with_run_config(PROJECT.read_text()),
    }


def _with_run_config(project: str) -> str:
    table = _RUN_CONFIG_HEADING + "".join(f'{key} = ""\n' for key in (*APP_KEYS, *KEYS))
    start = project.index(_RUN_CONFIG_HEADING)
    end = project.index("\n\n", start) + 1
    return project[:start] + table + project[end:]


def _with_tables(manual: str) -> str:
    introduction = manual[: manual.index(_MANUAL_MARK)]
    lines = []
    for title, group in GROUPS.items():
        lines += ["", f"## {title}", "", str(group.__doc__), ""]
        lines += ["| Key | Default | Tasks | Meaning |", "| --- | --- | --- | --- |"]
        lines += [_row(key) for key in KEYS if key in keys_of(group)]
    return introduction + _MANUAL_MARK + "\n".join(lines) + "\n"


def _row(key: str) -> str:
    field = FIELDS_BY_KEY[key]
    return f"| `{key}` | {_written(field.default)} | {_tasks_using(key)} | {field.description} |"


def _written(default: object) -> str:
    if default is None or default == ():
        return ""
    if isinstance(default, str):
        return f"`{default}`"
    return str(default).lower()


def _tasks_using(key: str) -> str:
    profiles = {f"`{name}`": profile for name, profile in BUILT_IN_TASKS.items()}
    profiles["your own"] = PLUGIN_TASK
    users = [name for name, profile in profiles.items() if key not in profile.unused]
    return "All" if len(users) == len(profiles) else ", ".join(users)


if __name__ == "__main__":
    for path, text in expected_files().items():
        path.write_text(text)
