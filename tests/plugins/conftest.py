import os
import sys

import pytest

from fedfire.core import plugins
from tests.support.example_package import install_example


@pytest.fixture(autouse=True)
def nothing_allowed(monkeypatch):
    monkeypatch.setattr(plugins, "_named", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delenv(plugins.ALLOWED, raising=False)
    yield
    for name in ("fedfire_example", "mine"):
        sys.modules.pop(name, None)


@pytest.fixture
def example(once, monkeypatch):
    """Installed, for this process and those that it starts."""
    site = once("example", install_example) / "site"
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), os.getenv("PYTHONPATH", "")]))
    return site
