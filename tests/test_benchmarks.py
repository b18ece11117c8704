"""The benchmarks and the tools still fit the code that they measure and make."""

import importlib
import pkgutil

import pytest

import benchmarks
import tools

MODULES = [
    module.name
    for package in (benchmarks, tools)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
]


@pytest.mark.parametrize("name", MODULES)
def test_it_imports_and_does_nothing_yet(name, capsys):
    module = importlib.import_module(name)
    assert module.__doc__
    assert capsys.readouterr().out == ""
