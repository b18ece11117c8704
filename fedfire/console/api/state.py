"""All that an open page follows, from memory alone: cameras, alarms, faults and outputs."""

import asyncio
import time

from pydantic import Field

from fedfire.console.api.routing import ApiCall, Body, route
from fedfire.console.services import Services
from fedfire.watch.cameras.pipeline import CameraPipeline
from fedfire.watch.health.status import WatchStatus
from fedfire.watch.settings import slug

_LOOK_SECONDS = 0.05


class Waiting(Body):
    """The answer comes when the version is no longer ``after``, or in ``wait`` seconds."""

    after: int | None = None
    wait: float = Field(10, ge=0, le=30)


async def state(call: ApiCall) -> object:
    services, waiting = call.services, call.query(Waiting)
    deadline = time.monotonic() + waiting.wait
    while services.version == waiting.after and time.monotonic() < deadline:
        if services.is_closing:
            break
        await asyncio.sleep(_LOOK_SECONDS)
    version, watcher, history = services.version, services.watcher, services.history
    status = watcher.status()
    return {
        "version": version,
        "history_version": history.version,
        "time": time.time(),
        "site": watcher.site.site,
        "cameras": [_camera(pipeline, status, services) for pipeline in status.pipelines],
        "standing": history.open,
        "pending": [own._asdict() | {"key": slug(own.newest.camera)} for own in history.pending],
        "faults": {name: error for name, error in status.components.items() if error},
        "outputs": _outputs(services),
        "model": status.active_model.detector.info.model_sha256,
        "has_federation": services.federation.exists,
        "synthetic": status.active_model.detector.info.synthetic,
    }


def _camera(pipeline: CameraPipeline, status: WatchStatus, services: Services) -> object:
    name, own, model = pipeline.name, pipeline.state, status.active_model
    is_up, latest = status.is_up(pipeline), services.live.of(name).latest
    snooze = services.watcher.dispatcher.snoozes.get(name)
    return {
        "name": name,
        "key": slug(name),
        "alarm": own.alarm,
        "smoke": own.smoke,
        "sees": is_up,
        "fault": status.components.get("scoring") or own.fault,
        "snooze": snooze and {"until": snooze.until, "by": snooze.by},
        "fire_score": pipeline.fire_score if is_up else None,
        "smoke_score": pipeline.smoke_score if is_up else None,
        "threshold": model.threshold(name, pipeline.camera),
        "smoke_threshold": model.smoke_threshold(pipeline.camera),
        "picture_time": latest and latest.seen.time,
        "box": latest and latest.seen.box,
        "mask": pipeline.camera.mask,
    }


def _outputs(services: Services) -> object:
    return {
        name: {
            "waiting": len(sender.outbox),
            "trouble": sender.failure,
            "test": (test := sender.outbox.test)
            and {"id": test[0].id, "time": test[0].time, "outcome": test[1]},
        }
        for name, sender in services.watcher.dispatcher.senders.items()
    }


ROUTES = [route("GET /state", state)]
