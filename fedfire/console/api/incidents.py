"""The history: incidents with their files, what people make of them, and the activity."""

from pathlib import Path
from typing import Annotated, Literal

from fastapi import Depends, Response
from fastapi.responses import FileResponse

from fedfire.console.api.dependencies import (
    Caller,
    Console,
    Fields,
    Json,
    json_body,
    query,
    router_for_accounts,
    router_for_people,
)
from fedfire.console.history.incident_files import CLIP, SCORES, THUMBNAIL, frame_file
from fedfire.console.history.recording import Scores
from fedfire.console.history.records import Incident, NotFoundError, Paging, Search
from fedfire.core.storage import parse_record

# By the name in the address: the name on disk, and the media type.
_FILES = {
    "snapshot.jpg": (frame_file(0), "image/jpeg"),
    "thumbnail.jpg": (THUMBNAIL, "image/jpeg"),
    "clip.mp4": (CLIP, "video/mp4"),
}
_NO_SUCH_FILE = "This incident has no such file."

for_accounts = router_for_accounts()
for_people = router_for_people()


def _named_incident(incident_id: str, console: Console) -> Incident:
    return console.history.get(incident_id)


NamedIncident = Annotated[Incident, Depends(_named_incident)]


class Judgement(Fields):
    """A person's verdict on an alarm."""

    verdict: Literal["real", "false"]


@for_accounts.get("/incidents")
def search(wanted: Annotated[Search, query(Search)], console: Console) -> Json:
    incidents, total = console.history.search(wanted)
    return Json({"incidents": incidents, "total": total, "cameras": console.history.cameras()})


@for_accounts.get("/incidents/{incident_id}")
async def describe(incident: NamedIncident) -> Json:
    return Json(incident)


@for_accounts.get("/incidents/{incident_id}/scores")
def scores(incident: NamedIncident, console: Console) -> Json:
    recording = console.recorder.recordings.get(incident.id)
    if recording:
        return Json(Scores(samples=recording.samples))
    stored = console.history.files.read(incident.id, SCORES)
    return Json(parse_record(stored or "{}", Scores, Path(SCORES)))


@for_accounts.get("/incidents/{incident_id}/{name}")
def file(incident_id: str, name: str, console: Console) -> Response:
    if name not in _FILES:
        raise NotFoundError(_NO_SUCH_FILE)
    stored_name, media_type = _FILES[name]
    incident = console.history.get(incident_id)
    if name == "snapshot.jpg" and incident.worsened and incident.frames:
        stored_name = frame_file(len(incident.frames) - 1)
    found = console.history.files.find(incident.id, stored_name)
    if not found and media_type == "image/jpeg":
        found = console.examples.picture(incident.id)
    if not found:
        raise NotFoundError(_NO_SUCH_FILE)
    if isinstance(found, Path):
        return FileResponse(found, media_type=media_type)
    return Response(found, media_type=media_type)


@for_accounts.post("/incidents/{incident_id}/acknowledge")
def acknowledge(incident: NamedIncident, caller: Caller, console: Console) -> Json:
    return Json(console.actions.acknowledge(incident.id, caller.name))


@for_accounts.post("/incidents/{incident_id}/verdict")
def judge(
    incident: NamedIncident,
    judgement: Annotated[Judgement, json_body(Judgement)],
    caller: Caller,
    console: Console,
) -> Json:
    return Json(console.actions.judge(incident.id, judgement.verdict, caller.name))


@for_accounts.delete("/incidents/{incident_id}/verdict")
def withdraw_verdict(incident: NamedIncident, caller: Caller, console: Console) -> Json:
    return Json(console.actions.judge(incident.id, None, caller.name))


@for_people.get("/activity")
def activity(paging: Annotated[Paging, query(Paging)], console: Console) -> Json:
    return Json({"activity": console.history.activity(paging)})
