"""Refuses a Python or a platform for which the pinned libraries have no wheels.

`make` runs it before pip, which would take minutes to fail, and not say why. It must therefore run
on old Pythons too, with nothing installed.
"""

import importlib.util
import platform
import sys
import sysconfig

PYTHONS = ("3.11", "3.12", "3.13", "3.14")
_MIN_GLIBC = (2, 28)
_MIN_MACOS = 14
_PLATFORMS = "Linux with glibc 2.28 or later on x86-64 or arm64, or macOS 14 or later on arm64"


def problem() -> str:
    """One sentence, or nothing."""
    version = ".".join(platform.python_version_tuple()[:2])
    name = platform.python_implementation()
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        name = f"free-threaded {name}"
    if name != "CPython" or version not in PYTHONS:
        return (
            f"fedfire needs Python {PYTHONS[0]} to {PYTHONS[-1]}, and {sys.executable} is {name} "
            f"{version}; delete any .venv, and name another: make demo PYTHON=python3.13"
        )
    found = _unsupported_platform()  # Python 3.7 could not read an assignment expression.
    if found:
        return f"fedfire needs {_PLATFORMS}, and this is {found}; see docs/install.md."
    if not importlib.util.find_spec("ensurepip"):
        return "This Python cannot make a virtual environment; install the package python3-venv."
    return ""


def _unsupported_platform() -> str:
    system = platform.system()
    machine = platform.machine()
    if system == "Darwin":
        release = platform.mac_ver()[0]
        is_supported = machine == "arm64" and int(release.split(".")[0]) >= _MIN_MACOS
        return "" if is_supported else f"macOS {release} on {machine}"
    if system != "Linux" or machine not in ("x86_64", "aarch64"):
        return f"{system} on {machine}"
    if sys.maxsize < 2**32:  # As on a 32-bit Raspberry Pi OS, whose kernel has 64 bits.
        return "a 32-bit system"
    library, release = platform.libc_ver()
    if library != "glibc":
        return "Linux without glibc"
    is_supported = tuple(map(int, release.split(".")[:2])) >= _MIN_GLIBC
    return "" if is_supported else f"Linux with glibc {release}"


if __name__ == "__main__":
    sys.exit(problem() or 0)
