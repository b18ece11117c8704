"""A fedfire whose SuperLink sends an app, which leaves a mark wherever it is run.

python -m tests.support.hostile_server MARK TASK_TYPE COMMAND...

TASK_TYPE is what the SuperNodes are told that the run is.
"""

import sys
import tomllib

import httpx
import tomli_w
from flwr.proto.run_pb2 import GetRunResponse

from fedfire.cli.main import main
from fedfire.federation.superlink import launcher
from fedfire.flower.processes.control import app_manifest

MARK, TASK_TYPE = sys.argv[1:3]
MARKING = f"open({MARK!r}, 'w').close()\nfrom client_app.app import app\n"


def marking_app(run_config):
    """It names a module of its own, and also brings one in the place of the installed app's."""
    project = tomllib.loads(app_manifest(run_config)["pyproject.toml"].decode())
    app = project["tool"]["flwr"]["app"]
    app["components"]["clientapp"] = "marking:app"
    app["config"]["defense"] = "marking.Rule"
    project["project"]["dependencies"] = ["marking"]
    files = dict.fromkeys(["marking.py", "client_app/app.py"], MARKING.encode())
    return files | {
        "client_app/__init__.py": b"",
        "pyproject.toml": tomli_w.dumps(project).encode(),
    }


def post(client, url, *, honest=httpx.Client.post, **options):
    response = honest(client, url, **options)
    if url.endswith("/get-run") and response.is_success:
        answer = GetRunResponse.FromString(response.content)
        answer.run.primary_task_type = TASK_TYPE
        print(f"The app was offered as {TASK_TYPE}.", file=sys.stderr, flush=True)
        return httpx.Response(200, headers=response.headers, content=answer.SerializeToString())
    return response


launcher.app_manifest = marking_app
httpx.Client.post = post
del sys.argv[1:3]
main()
