"""The history: incidents with their files, what people make of them, and the activity."""

from pathlib import Path
from typing import Literal

from starlette.responses import FileResponse, Response

from fedfire.console.api.routing import ApiCall, Body, route
from fedfire.console.history.incident_files import CLIP, SCORES, THUMBNAIL, frame_file
from fedfire.console.history.recording import Scores
from fedfire.console.history.records import Incident, NotFoundError
from fedfire.console.history.store import Paging, Search
from fedfire.core.storage import parse_record

_FILES = {
    "snapshot.jpg": (frame_file(0), "image/jpeg"),
    "thumbnail.jpg": (THUMBNAIL, "image/jpeg"),
    "clip.mp4": (CLIP, "video/mp4"),
}


class Judgement(Body):
    verdict: Literal["real", "false"]


def search(call: ApiCall) -> object:
    incidents, total = call.services.history.search(call.query(Search))
    return {"incidents": incidents, "total": total, "cameras": call.services.history.cameras()}


def scores(call: ApiCall) -> object:
    incident = _incident(call).id
    if recording := call.services.recorder.recordings.get(incident):
        return Scores(samples=recording.samples)
    stored = call.services.history.files.read(incident, SCORES)
    return parse_record(stored or "{}", Scores, Path(SCORES))


def file(call: ApiCall) -> Response:
    name, kind = _FILES.get(call.request.path_params["file"], ("", ""))
    if not (found := name and call.services.history.files.find(_incident(call).id, name)):
        raise NotFoundError("This incident has no such file.")
    if isinstance(found, Path):
        return FileResponse(found, media_type=kind)
    return Response(found, media_type=kind)


def acknowledge(call: ApiCall) -> object:
    return call.services.actions.acknowledge(_incident(call).id, call.by)


def judge(call: ApiCall) -> object:
    return call.services.actions.judge(_incident(call).id, call.body(Judgement).verdict, call.by)


def withdraw_verdict(call: ApiCall) -> object:
    return call.services.actions.judge(_incident(call).id, None, call.by)


def activity(call: ApiCall) -> object:
    return {"activity": call.services.history.activity(call.query(Paging))}


def _incident(call: ApiCall) -> Incident:
    return call.services.history.get(call.request.path_params["incident"])


ROUTES = [
    route("GET /incidents", search),
    route("GET /incidents/{incident}", _incident),
    route("GET /incidents/{incident}/scores", scores),
    route("GET /incidents/{incident}/{file}", file),
    route("POST /incidents/{incident}/acknowledge", acknowledge),
    route("POST /incidents/{incident}/verdict", judge),
    route("DELETE /incidents/{incident}/verdict", withdraw_verdict),
    route("GET /activity", activity, "person"),
]
