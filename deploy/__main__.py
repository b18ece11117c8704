"""``python -m deploy``, from a checkout: the same as ``fedfire deploy``."""

from fedfire.cli.deploy import app
from fedfire.cli.main import run

if __name__ == "__main__":
    run(app, "python -m deploy")
