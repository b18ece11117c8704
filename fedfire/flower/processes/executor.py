"""Runs the installed apps for a SuperNode or a SuperLink, in place of Flower's SuperExec.

A SuperExec unpacks and runs whatever app came with a run, and Flower has no switch against that.
Nothing here opens that app, so no sender can choose the code that runs on this machine.
"""

import logging
import pkgutil
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import entry_points
from pathlib import Path

from flwr.app import Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.constant import SubStatus
from flwr.proto.runtime_pb2 import AcquireTaskRequest, AcquireTaskResponse
from flwr.supercore.constant import TaskType
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.protobuf.client import ProtobufClientInterceptor
from flwr.supercore.retry import make_simple_http_retry_invoker
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message, push_task_output

from fedfire.core.address import Address
from fedfire.core.errors import log_to_stderr
from fedfire.flower.grid import answer, error_reply
from fedfire.flower.processes.control import CLIENT_APP
from fedfire.flower.processes.supervisor import ProcessSupervisor
from fedfire.privacy.ledger import WITHHELD

_POLL_SECONDS = 0.1
_ROUND_MESSAGES = ("train", "evaluate")
# The SuperLink chooses which of these a message becomes. Here it makes no difference.
_SUPERNODE_TASKS = (TaskType.CLIENT_APP, TaskType.AGENT_APP)

log = logging.getLogger(__name__)


def start_server_app(
    supervisor: ProcessSupervisor, superlink: Address, authority: Path, run_id: int
) -> None:
    """Start the ServerApp of this run. Any other run that the SuperLink is given never starts."""
    arguments = (superlink, authority, supervisor.executor_secret, run_id)
    supervisor.start_function(f"{__name__}:serve_superlink", *arguments)


def serve_superlink() -> None:
    """The main function of that process.

    It claims the run only once all is imported. A claim lapses in half a minute without a
    heartbeat, and a busy machine can take longer over the imports.
    """
    superlink, authority, secret_file, run_id = sys.argv[1:]
    run_server_app = entry_points(group="console_scripts")["flwr-serverapp"].load()
    signing = _signing_with(Path(secret_file))
    with closing(_runtime_api(superlink, signing, Path(authority).read_bytes())) as client:
        claim = _claim(client, TaskType.SERVER_APP)
    if claim.task.run_id != int(run_id):
        sys.exit("Another program on this machine has given the SuperLink a run; end that program.")
    sys.argv[1:] = [
        *("--runtime-api-address", superlink, "--root-certificates", authority),
        f"--token={claim.token}",
    ]
    run_server_app()


def start_client_app(supervisor: ProcessSupervisor, supernode: Address) -> None:
    """Start the one process that answers all of a SuperNode's messages."""
    supervisor.start_function(f"{__name__}:serve_supernode", supernode, supervisor.executor_secret)


def serve_supernode() -> None:
    """The main function of that process."""
    log_to_stderr()
    supernode, secret_file = sys.argv[1:]
    app = pkgutil.resolve_name(CLIENT_APP)
    client = _runtime_api(supernode, _signing_with(Path(secret_file)))
    while True:
        token = _claim(client, *_SUPERNODE_TASKS).token
        if token:
            _run_task(app, supernode, token)
        else:
            time.sleep(_POLL_SECONDS)


def answer_round(app: ClientApp, message: Message, context: Context) -> Message:
    """The app gets only a round's messages, and neither the sender's run config nor its state."""
    if message.metadata.message_type not in _ROUND_MESSAGES:
        return error_reply(message, "A site only trains and evaluates.")
    local = Context(context.run_id, context.node_id, context.node_config, RecordDict(), {})
    reply = answer(app, message, local)
    if not reply.has_error():
        return reply
    log.warning("A message has failed: %.300r", reply.error.reason)  # It may name a site's files.
    return Message(Error(reply.error.code, WITHHELD), reply_to=message)


def _run_task(app: ClientApp, supernode: str, token: str) -> None:
    client = _runtime_api(supernode, RuntimeTokenHttpInterceptor(token))
    with closing(client):
        with _heartbeats(client):
            message, context, _run, _sent_app = pull_task_input(client)
            reply = answer_round(app, message, context)
            push_message(client, reply, context)
        push_task_output(client, context, SubStatus.COMPLETED, "")


@contextmanager
def _heartbeats(client: RuntimeHttpClient) -> Iterator[None]:
    """Without them, the SuperNode gives a task up."""
    sender = HeartbeatSender(make_task_heartbeat_fn_http(client))
    sender.start()
    try:
        yield
    finally:
        sender.stop()


def _claim(client: RuntimeHttpClient, *kinds: TaskType) -> AcquireTaskResponse:
    """The oldest waiting task of these kinds. Its token is empty if there is none."""
    return client.AcquireTask(AcquireTaskRequest(supported_task_types=kinds))


def _signing_with(secret_file: Path) -> ProtobufClientInterceptor:
    return SuperExecAuthHttpInterceptor(
        master_secret=secret_file.read_bytes(),
        protected_methods=frozenset({"/flwr.proto.Runtime/AcquireTask"}),
    )


def _runtime_api(
    address: str, credentials: ProtobufClientInterceptor, authority: bytes | None = None
) -> RuntimeHttpClient:
    """A SuperLink's has TLS. A SuperNode's has none, and is waited for while it starts."""
    is_supernode = authority is None
    return RuntimeHttpClient.from_server_address(
        address,
        insecure=is_supernode,
        root_certificates=authority,
        interceptors=[credentials],
        retry_invoker=make_simple_http_retry_invoker() if is_supernode else None,
    )
