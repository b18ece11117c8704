"""HTTP downloads that retry, and resume where a connection broke."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import PurePosixPath
from typing import IO, Any

import httpx

from fedfire.core.errors import DownloadError
from fedfire.core.progress import byte_counter
from fedfire.data.fetch.retries import Backoff, TransferError, TransientError, refusal

_CONNECTION_ATTEMPTS = 2  # To a server that has never answered: an offline machine should not wait.


def unusable_proxy(error: Exception) -> DownloadError:
    """Not the library's words, which may hold the proxy's password."""
    if isinstance(error, ImportError):
        return DownloadError(
            "The SOCKS proxy that the environment names needs the package socksio; "
            "run `pip install socksio`, or name an HTTP proxy."
        )
    return DownloadError(
        "The proxy that the environment names cannot be used; "
        "set ALL_PROXY and HTTPS_PROXY to an http:// or socks5:// address, or unset them."
    )


def host_of(url: str) -> str:
    """What messages say of an address, since the whole may hold a password."""
    try:
        address = httpx.URL(url)
        if address.scheme in {"http", "https"} and address.host.encode("idna"):
            return address.host
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise DownloadError("The server's address cannot be read; write it as https://HOST/PATH.")


class Downloader:
    """An HTTP client for one server, which threads may share."""

    def __init__(self) -> None:
        self._backoff = Backoff()
        self._has_answer = False
        self._failed_connections = 0

    def cancel(self) -> None:
        self._backoff.cancel()

    def close(self) -> None:
        self.cancel()
        if "_client" in vars(self):
            self._client.close()

    def get(
        self, url: str, is_intact: Callable[[bytes], bool] = lambda _: True, title: str = ""
    ) -> bytes:
        """The whole content. With a ``title`` it shows its progress."""
        received = bytearray()
        furthest = 0

        def attempt() -> bytes:
            nonlocal furthest
            # The offset counts decoded bytes.
            rest = {"Range": f"bytes={len(received)}-", "Accept-Encoding": "identity"}
            try:
                with self._request(url, rest if received else {}) as reply:
                    if reply.status_code != httpx.codes.PARTIAL_CONTENT:
                        received.clear()
                    for chunk in _chunks(reply, title):
                        received.extend(chunk)
            except TransientError as error:
                error.progressed = len(received) > furthest
                furthest = max(furthest, len(received))
                raise

            content = bytes(received)
            if not is_intact(content):
                received.clear()
                name = PurePosixPath(httpx.URL(url).path).name
                raise TransientError(f"{name} arrived damaged", "to resume")
            return content

        return self._backoff.retry(attempt)

    def get_range(
        self, url: str, span: range, write: Callable[[bytes], object], headers: dict[str, str]
    ) -> None:
        """Passes those bytes of the content to ``write`` as they come, each of them once."""
        remaining = span

        def attempt() -> None:
            nonlocal remaining
            asked = remaining
            wanted = f"bytes={asked.start}-{asked.stop - 1}"
            try:
                with self._request(
                    url, headers | {"Range": wanted, "Accept-Encoding": "identity"}
                ) as reply:
                    for piece in _pieces(reply, asked):
                        write(piece)
                        remaining = remaining[len(piece) :]
                if remaining:
                    raise TransientError(f"{host_of(url)} sent too little", "to resume")
            except TransientError as error:
                error.progressed = remaining != asked
                if remaining:
                    raise

        self._backoff.retry(attempt)

    def stream(self, url: str, read: Callable[[IO[bytes]], None], title: str) -> None:
        """For what is too large to hold. Each attempt gives ``read`` the content from its start."""

        def attempt() -> None:
            with self._request(url, {}) as reply:
                read(io.BufferedReader(_ChunkReader(_chunks(reply, title))))

        self._backoff.retry(attempt)

    @cached_property
    def _client(self) -> httpx.Client:
        """Made on first use, so that a bad proxy spoils nothing that is here already."""
        try:
            return httpx.Client(timeout=httpx.Timeout(60, connect=4), follow_redirects=True)
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            raise unusable_proxy(error) from None

    @contextmanager
    def _request(self, url: str, headers: dict[str, str]) -> Iterator[httpx.Response]:
        host = host_of(url)
        client = self._client
        try:
            with client.stream("GET", url, headers=headers) as reply:
                self._has_answer = True
                if not reply.is_success:
                    raise refusal(host, reply.status_code, reply.headers)
                yield reply
        except httpx.HTTPError as error:
            cause = f"{host} is out of reach ({str(error) or type(error).__name__})"
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
                self._failed_connections += 1
            is_offline = self._failed_connections >= _CONNECTION_ATTEMPTS and not self._has_answer
            kind = TransferError if is_offline else TransientError
            raise kind(cause, "when it is back") from None
        except Exception as error:
            if type(error).__module__.startswith("socksio"):  # httpx passes these on.
                raise unusable_proxy(error) from None
            raise


def _chunks(reply: httpx.Response, title: str) -> Iterator[bytes]:
    with byte_counter(title, int(reply.headers.get("Content-Length", 0)) or None) as count:
        for chunk in reply.iter_bytes():
            count(len(chunk))
            yield chunk


def _pieces(reply: httpx.Response, span: range) -> Iterator[bytes]:
    """Those bytes of the content, also from a server that ignores ranges and sends it all."""
    position = span.start if reply.status_code == httpx.codes.PARTIAL_CONTENT else 0
    for chunk in reply.iter_bytes():
        yield chunk[max(0, span.start - position) : span.stop - position]
        position += len(chunk)
        if position > span.stop:
            return


class _ChunkReader(io.RawIOBase):
    """A file made of an iterator's chunks: httpx gives the one, and tarfile takes the other."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._chunk.readinto(buffer)
        if not size:
            self._chunk = io.BytesIO(next(self._chunks, b""))
            size = self._chunk.readinto(buffer)
        return size
