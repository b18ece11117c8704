"""The manual's links lead somewhere, and its commands exist."""

import re
from pathlib import Path

import pytest
import typer

from fedfire.cli.main import app

ROOT = Path(__file__).parents[1]
COMMANDS = typer.main.get_command(app)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


@each_page
def test_every_command_has_the_options_that_it_is_printed_with(page):
    text, unknown = page.read_text().replace("\\\n", ""), []
    for line in re.findall(r"(?:^ *|`)fedfire ([a-z][^`#|\n]*)", text, re.MULTILINE):
        command, words = COMMANDS, line.split()
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        if not hasattr(command, "commands"):  # Or it is prose, or has a placeholder.
            known = {name for own in command.params for name in (*own.opts, *own.secondary_opts)}
            unknown += [(line, o) for o in re.findall(r" (--[a-z-]+)", line) if o not in known]
    assert unknown == []
