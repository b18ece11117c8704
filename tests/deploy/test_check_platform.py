"""What `make` says before it installs."""

import ast
import platform
import sys
import sysconfig
from pathlib import Path

import pytest

from deploy import check_platform

PI = {
    "python_version_tuple": ("3", "13", "1"),
    "python_implementation": "CPython",
    "system": "Linux",
    "machine": "aarch64",
    "libc_ver": ("glibc", "2.36"),
    "mac_ver": ("15.1", (), ""),
}


@pytest.fixture
def problem(monkeypatch):
    def on(**changes):
        for name, answer in (PI | changes).items():
            monkeypatch.setattr(platform, name, lambda answer=answer: answer)
        return check_platform.problem()

    return on


def test_supported_platforms_pass(problem):
    assert problem() == problem(machine="x86_64") == problem(system="Darwin", machine="arm64") == ""


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"python_version_tuple": ("3", "9", "2")}, "is CPython 3.9"),
        ({"python_version_tuple": ("3", "15", "0")}, "is CPython 3.15"),
        ({"python_implementation": "PyPy"}, "is PyPy"),
        ({"system": "Darwin", "machine": "x86_64"}, "is macOS 15.1 on x86_64"),
        ({"system": "Darwin", "machine": "arm64", "mac_ver": ("13.6",)}, "is macOS 13.6"),
        ({"system": "Windows", "machine": "AMD64"}, "is Windows"),
        ({"machine": "armv7l"}, "is Linux on armv7l"),
        ({"libc_ver": ("", "")}, "without glibc"),
        ({"libc_ver": ("glibc", "2.17")}, "glibc 2.17"),
    ],
)
def test_others_are_named(problem, changes, named):
    assert named in problem(**changes)


def test_a_32_bit_or_free_threaded_python_is_named(problem, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "maxsize", 2**31 - 1)
        assert "32-bit" in problem()
    monkeypatch.setattr(sysconfig, "get_config_var", lambda _: 1)
    assert "free-threaded" in problem()


def test_an_old_python_can_read_the_check():
    ast.parse(Path(check_platform.__file__).read_text(), feature_version=(3, 7))
