"""Opens fedfire's ONNX graphs in ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from fedfire.core.errors import FedfireError
from fedfire.core.storage import METADATA_KEY, Stored, damaged, parse_record
from fedfire.data.media.images import NEUTRAL as NEUTRAL

SIDE = 224
IMAGE = "image"  # The one input: RGB bytes of shape (height, width, 3).

_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "CPUExecutionProvider")
_UNREADABLE = (
    failures.InvalidProtobuf,
    failures.InvalidGraph,
    failures.InvalidArgument,
    failures.NoSuchFile,
    failures.Fail,
    failures.NotImplemented,
    failures.RuntimeException,
    RuntimeError,
    ValueError,
)

onnxruntime.disable_telemetry_events()


def open_graph(
    graph: Path | bytes, kind: type[Stored], origin: Path
) -> tuple[onnxruntime.InferenceSession, Stored]:
    """A session that uses one thread for each call, and the record in the graph's metadata."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # An error is raised as well.
    providers = [name for name in _PROVIDERS if name in onnxruntime.get_available_providers()]
    # Its fallback is to the processor, and announces itself among a command's results.
    fallback = len(providers) > 1

    try:
        session = onnxruntime.InferenceSession(graph, options, providers, enable_fallback=fallback)
        text = session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "")
        record = parse_record(text, kind, origin)
        outputs = session.run(None, {IMAGE: np.full((SIDE, SIDE, 3), NEUTRAL, np.uint8)})
    except _UNREADABLE:
        raise FedfireError(f"{origin} is not an ONNX model; restore it or make it again.") from None
    if not all(np.isfinite(output).all() for output in outputs):  # It would never raise an alarm.
        raise damaged(origin, "what it computes is not a number")
    return session, record


def open_session(graph: Path | bytes) -> onnxruntime.InferenceSession:
    """A session on the processor, for a graph that fedfire ships."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
