"""Pictures from a snapshot address or a Motion JPEG stream. Anything else goes to FFmpeg."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from urllib.request import proxy_bypass

import av
import httpx

from fedfire.data.media.video import RefusedError, SourceError, TimedPictures
from fedfire.watch.settings import Camera, tls_context
from fedfire.watch.sources.jpeg_stream import JPEG_START, JpegSplitter
from fedfire.watch.sources.streams import stream_pictures

_REFUSALS = {httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN, httpx.codes.TOO_MANY_REQUESTS}
_SNIFFED_BYTES = 16


class HttpCamera:
    """A camera behind HTTP. It remembers how that wants to be asked, from request to request."""

    def __init__(self, camera: Camera, on_damage: Callable[[], None]) -> None:
        self._camera = camera
        self._on_damage = on_damage
        self._client: httpx.Client | None = None
        self._auth: httpx.Auth | None = None
        self._needs_ffmpeg = False

    def pictures(self) -> TimedPictures:
        """Those of one request."""
        if not self._needs_ffmpeg:
            yield from self._jpeg_pictures()
        if self._needs_ffmpeg:
            self._needs_ffmpeg = False  # Only for as long as that works.
            for timed in stream_pictures(self._camera, self._on_damage):
                self._needs_ffmpeg = True
                yield timed

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _jpeg_pictures(self) -> TimedPictures:
        has_begun = False
        try:
            with self._reply() as reply:
                has_begun = True
                chunks = reply.iter_bytes()
                head = _head_of(chunks)
                kind = reply.headers.get("Content-Type", "").lower()
                if kind.startswith("multipart/") or head.lstrip().startswith((JPEG_START, b"--")):
                    yield from self._decoded(chain([head], chunks))
                elif _is_message(head, kind):
                    raise RefusedError("it answers with a message instead of a picture")
                else:
                    self._needs_ffmpeg = True
        except httpx.TimeoutException:
            raise SourceError("it does not answer") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            may_be_untrusted = self._camera.authority and isinstance(error, httpx.ConnectError)
            if has_begun or may_be_untrusted:
                raise SourceError(_reason(error)) from None
            self._needs_ffmpeg = True  # It puts up with malformed headers and with old TLS.

    @contextmanager
    def _reply(self) -> Iterator[httpx.Response]:
        url = httpx.URL(self._camera.source.get_secret_value())
        if not self._client:
            self._client = self._new_client(url)
        client = self._client
        ask = partial(client.build_request, "GET", url.copy_with(userinfo=b""))
        reply = client.send(ask(), stream=True, auth=self._auth)
        try:
            if reply.status_code == httpx.codes.UNAUTHORIZED and url.userinfo and not self._auth:
                reply.close()
                self._auth = _offered_auth(reply, url)
                reply = client.send(ask(), stream=True, auth=self._auth)
            if not reply.is_success:
                self._auth = None
                error = RefusedError if reply.status_code in _REFUSALS else SourceError
                phrase = httpx.codes.get_reason_phrase(reply.status_code).lower()
                raise error(f"server returned {reply.status_code} {phrase}".strip())
            yield reply
        finally:
            reply.close()

    def _new_client(self, url: httpx.URL) -> httpx.Client:
        # As FFmpeg does, so that a proxy meant for the webhook is not used for cameras.
        proxy = "" if proxy_bypass(url.host) else os.environ.get("http_proxy", "")
        return httpx.Client(
            headers={"Connection": "close"},  # Small cameras serve one connection at a time.
            verify=tls_context(self._camera.authority) if self._camera.authority else False,
            timeout=self._camera.timeout,
            follow_redirects=True,
            proxy=proxy if proxy.startswith("http://") else None,
            trust_env=False,
        )

    def _decoded(self, chunks: Iterator[bytes]) -> TimedPictures:
        decoder = av.CodecContext.create("mjpeg", "r")
        decoder.thread_count = 1
        for image in self._images(chunks):
            try:
                pictures = decoder.decode(av.Packet(image))
            except av.FFmpegError:
                self._on_damage()
                continue
            for picture in pictures:
                yield picture, time.monotonic()

    def _images(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        splitter = JpegSplitter()
        image_at = time.monotonic()
        for chunk in chunks:
            images = splitter.feed(chunk)
            if images:
                yield from images
                image_at = time.monotonic()
            elif time.monotonic() > image_at + self._camera.timeout:
                raise SourceError("its stream holds no JPEG images")
        yield from splitter.rest()


def _head_of(chunks: Iterator[bytes]) -> bytes:
    """Enough of a reply's first chunks to tell what it holds."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= _SNIFFED_BYTES:
            break
    return head


def _offered_auth(refusal: httpx.Response, url: httpx.URL) -> httpx.Auth:
    offers = refusal.headers.get_list("WWW-Authenticate")
    if any(offer.lower().startswith("digest ") for offer in offers):
        return httpx.DigestAuth(url.username, url.password)
    return httpx.BasicAuth(url.username, url.password)


def _is_message(head: bytes, kind: str) -> bool:
    """A sign-in page or an error, under status 200. Playlists are text too."""
    if b"#EXTM3U" in head or kind.startswith(("video/", "application/dash", "application/sdp")):
        return False
    return bool(head) and all(32 <= byte < 127 or byte in b"\t\r\n" for byte in head[3:64])


def _reason(error: BaseException) -> str:
    """The system's words if it has any, since the library's may hold the address."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    words = getattr(cause, "verify_message", None) or getattr(cause, "strerror", None)
    return str(words or "the connection broke").lower()
