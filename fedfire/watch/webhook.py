"""Posts each event as JSON."""

import base64

import httpx

from fedfire.errors import FedfireError
from fedfire.watch.events import Event
from fedfire.watch.outbox import DeclinedError, Output, UndeliveredError, snapshot_of
from fedfire.watch.settings import Webhook

_ABOUT_THE_EVENT = {400, 413, 415, 422}


class WebhookOutput(Output):
    def __init__(self, webhook: Webhook, site: str) -> None:
        headers = {name: value.get_secret_value() for name, value in webhook.headers.items()}
        try:
            self._url, self._site = httpx.URL(webhook.url.get_secret_value()), site
            self._client = httpx.Client(headers=headers, timeout=10)
        except (httpx.InvalidURL, UnicodeError):
            raise FedfireError("The webhook's url or headers are malformed; mend them.") from None

    def deliver(self, event: Event) -> None:
        jpeg = snapshot_of(event)
        picture = {"snapshot_jpeg": base64.b64encode(jpeg).decode()} if jpeg else {}
        status = self._post(event, picture)
        if status == httpx.codes.REQUEST_ENTITY_TOO_LARGE and picture:
            status = self._post(event, {})
        if not httpx.codes.is_success(status):
            error = DeclinedError if status in _ABOUT_THE_EVENT else UndeliveredError
            raise error(f"status {status}")

    def _post(self, event: Event, picture: dict[str, str]) -> int:
        headers = {"Content-Type": "application/json", "Idempotency-Key": event.id}
        content = event.line(site=self._site, **picture)
        try:
            with self._client.stream("POST", self._url, content=content, headers=headers) as reply:
                return reply.status_code
        except httpx.HTTPError as error:
            raise UndeliveredError(type(error).__name__) from None
