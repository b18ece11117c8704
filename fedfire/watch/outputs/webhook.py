"""Posts each event as JSON."""

import base64
from collections.abc import Callable

import httpx

from fedfire.core.errors import FedfireError
from fedfire.data.fetch.downloads import unusable_proxy
from fedfire.watch.alarms.events import Event
from fedfire.watch.certificates import tls_context
from fedfire.watch.outputs.base import DeclinedError, Output, UndeliveredError, UnreachableError
from fedfire.watch.settings import Webhook

_ABOUT_THE_EVENT = {400, 413, 415, 422}


class WebhookOutput(Output):
    is_concurrent = True

    def __init__(
        self, webhook: Webhook, site: str, snapshot_of: Callable[[Event], bytes | None]
    ) -> None:
        headers = {name: value.get_secret_value() for name, value in webhook.headers.items()}
        self._site, self._snapshot_of, self._sends_snapshots = site, snapshot_of, webhook.snapshots
        verify = tls_context(webhook.authority) if webhook.authority else True
        try:
            self._url = httpx.URL(webhook.url.get_secret_value())
            self._client = httpx.Client(headers=headers, timeout=10, verify=verify)
        except (httpx.InvalidURL, UnicodeError):
            raise FedfireError("The webhook's url or headers are malformed; mend them.") from None
        except (ImportError, ValueError) as error:
            raise unusable_proxy(error) from None

    def deliver(self, event: Event) -> None:
        jpeg = self._snapshot_of(event) if self._sends_snapshots else None
        status = self._post(
            event, {"snapshot_jpeg": base64.b64encode(jpeg).decode()} if jpeg else {}
        )
        if status in _ABOUT_THE_EVENT and jpeg:  # Better an alarm without its picture than none.
            status = self._post(event, {})
        if not httpx.codes.is_success(status):
            error = DeclinedError if status in _ABOUT_THE_EVENT else UndeliveredError
            raise error(f"status {status}")

    def close(self) -> None:
        self._client.close()

    def _post(self, event: Event, picture: dict[str, str]) -> int:
        headers = {"Content-Type": "application/json", "Idempotency-Key": event.id}
        content = event.line(site=self._site, **picture)
        try:
            with self._client.stream("POST", self._url, content=content, headers=headers) as reply:
                return reply.status_code
        except UnicodeError:
            raise UnreachableError("a part of its host's name is empty or too long") from None
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise UnreachableError(type(error).__name__) from None
        except httpx.HTTPError as error:
            raise UndeliveredError(type(error).__name__) from None
