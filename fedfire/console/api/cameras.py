"""A camera's pictures and scores, its snooze, and its settings."""

import time
from typing import Annotated, Literal

from PIL import Image
from pydantic import AfterValidator, AwareDatetime
from starlette.responses import Response

from fedfire.console.api.routing import ApiCall, Body, route
from fedfire.console.camera_editor import CameraChanges, shown_source
from fedfire.console.history.records import NotFoundError
from fedfire.console.live import thinned
from fedfire.console.probe import first_picture
from fedfire.data.dataset.examples import Corners
from fedfire.watch.alarms.events import Hazard
from fedfire.watch.alarms.snoozes import USUAL_SNOOZE_MINUTES
from fedfire.watch.pictures.snapshots import snapshot_jpeg
from fedfire.watch.settings import slug

_CHART_SECONDS, _CHART_SAMPLES = 300, 300


def _in_picture(box: Corners) -> Corners:
    if not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
        raise ValueError("give left, top, right and bottom, as shares of the picture")
    return box


class PictureChoice(Body):
    size: Literal["small", "full"] = "full"
    time: float | None = None
    v: str | None = None  # Ignored. A browser loads a picture again only from a new address.


class Snooze(Body):
    minutes: float = USUAL_SNOOZE_MINUTES


class Acknowledgement(Body):
    up_to: str | None = None


class MissedFire(Body):
    hazard: Hazard = "fire"
    time: AwareDatetime | None = None
    box: Annotated[Corners, AfterValidator(_in_picture)] | None = None


class NewCamera(CameraChanges):
    name: str


class CameraTrial(Body):
    source: str
    camera: str | None = None


async def picture(call: ApiCall) -> Response:
    buffer, choice = call.services.live.of(call.camera), call.query(PictureChoice)
    latest = buffer.latest
    if choice.time is None and latest and choice.size == "small":
        return Response(latest.preview, media_type="image/jpeg")
    if not (found := latest if choice.time is None else buffer.still_at(choice.time)):
        raise NotFoundError("There is no picture.")
    return Response(found.jpeg, media_type="image/jpeg")


async def recent(call: ApiCall) -> object:
    buffer = call.services.live.of(call.camera)
    return {
        "samples": thinned(buffer.samples_since(time.time() - _CHART_SECONDS), _CHART_SAMPLES),
        "pictures": [still.time for still in buffer.stills.copy()],
    }


async def snooze(call: ApiCall) -> object:
    event = call.services.actions.snooze(call.camera, call.body(Snooze).minutes, call.by)
    return {"camera": event.camera, "until": event.until}


async def resume(call: ApiCall) -> object:
    return {"camera": call.services.actions.resume(call.camera, call.by).camera, "until": None}


def acknowledge(call: ApiCall) -> object:
    key, up_to = call.request.path_params["camera"], call.body(Acknowledgement).up_to
    return {"acknowledged": call.services.actions.acknowledge_all(key, call.by, up_to)}


def report_missed(call: ApiCall) -> object:
    fire = call.body(MissedFire)
    return call.services.actions.report_missed(
        call.camera, fire.hazard, fire.time, fire.box, call.by
    )


def add(call: ApiCall) -> object:
    new = call.body(NewCamera)
    changes = CameraChanges(**new.model_dump(by_alias=True, exclude_unset=True, exclude={"name"}))
    call.services.editor.add(name := new.name.strip(), changes)
    call.record("added a camera", name, _summary(call, name, changes))
    return {"key": slug(name)}


def change(call: ApiCall) -> object:
    call.services.editor.change(name := call.camera, changes := call.body(CameraChanges))
    call.record("changed a camera", name, _summary(call, name, changes))
    return {"key": slug(name)}


def remove(call: ApiCall) -> object:
    call.services.editor.remove(name := call.camera)
    call.record("removed a camera", name)
    return {}


def try_source(call: ApiCall) -> Response:
    trial = call.body(CameraTrial)
    name = trial.camera and call.services.actions.camera(trial.camera)
    camera = call.services.editor.to_try(name, trial.source)
    call.record("tried a camera", name, shown_source(camera))
    return Response(snapshot_jpeg(Image.fromarray(first_picture(camera))), media_type="image/jpeg")


def _summary(call: ApiCall, name: str, changes: CameraChanges) -> str:
    keys = changes.keys()
    if "source" in keys:
        keys["source"] = shown_source(call.services.watcher.cameras[name])
    if "mask" in keys:
        keys["masks"] = len(keys.pop("mask") or [])
    return ", ".join(f"{key}: {'default' if own is None else own}" for key, own in keys.items())


ROUTES = [
    route("GET /cameras/{camera}/picture.jpg", picture),
    route("GET /cameras/{camera}/recent", recent),
    route("POST /cameras/{camera}/snooze", snooze),
    route("DELETE /cameras/{camera}/snooze", resume),
    route("POST /cameras/{camera}/acknowledge", acknowledge),
    route("POST /cameras/{camera}/missed", report_missed),
    route("GET /cameras", lambda call: call.services.editor.describe(), "person"),
    route("POST /cameras", add, "person"),
    route("PATCH /cameras/{camera}", change, "person"),
    route("DELETE /cameras/{camera}", remove, "person"),
    route("POST /trial", try_source, "person"),
]
