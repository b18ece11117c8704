"""Downloads the backbones' weights into the caches where their publishers' libraries keep them."""

import hashlib
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import huggingface_hub

from fedfire.core.errors import DownloadError
from fedfire.core.storage import write_atomically
from fedfire.data.fetch.downloads import Downloader, unusable_proxy
from fedfire.data.fetch.retries import Backoff, TransferError, refusal

_FILE = "model.safetensors"


def torchvision_checkpoint(name: str, url: str, folder: Path, remedy: str) -> Path:
    """torchvision's own download neither retries nor times out."""
    path = folder / url.rpartition("/")[2]
    digest = re.split("[-.]", path.name)[-2]  # The name ends in the start of its SHA-256.

    def is_intact(content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest().startswith(digest)

    if not path.exists():
        try:
            with closing(Downloader()) as downloader:
                write_atomically(path, downloader.get(url, is_intact, path.name))
        except TransferError as error:
            raise _download_error(name, error.cause, remedy) from None
    return path


def hub_checkpoint(repository: str, revision: str, remedy: str) -> Path:
    """The hub's client reconnects and resumes by itself."""
    cached = huggingface_hub.try_to_load_from_cache(repository, _FILE, revision=revision)
    if isinstance(cached, str):
        return Path(cached)

    def attempt() -> Path:
        try:
            hooks = huggingface_hub.get_session().event_hooks["response"]
        except (ImportError, ValueError) as error:
            raise unusable_proxy(error) from None
        hooks.append(_raise_if_overloaded)
        try:
            return Path(huggingface_hub.hf_hub_download(repository, _FILE, revision=revision))
        finally:
            hooks.remove(_raise_if_overloaded)

    try:
        return Backoff().retry(attempt)
    except TransferError as error:
        raise _download_error(repository, error.cause, remedy) from None
    except DownloadError:
        raise
    except Exception as error:  # noqa: BLE001
        # The hub's client passes on the errors of whichever HTTP library it is built on.
        cause = getattr(error, "strerror", None) or type(error.__cause__ or error).__name__
        raise _download_error(repository, cause, remedy) from None


def _raise_if_overloaded(reply: Any) -> None:
    """The client would obey any Retry-After, however long, and gives up at a file's first 503."""
    if reply.status_code == 429 or reply.is_server_error:
        raise refusal(reply.url.host, reply.status_code, reply.headers)


def _download_error(name: str, cause: str, remedy: str) -> DownloadError:
    return DownloadError(f"The weights of {name} cannot be downloaded ({cause}); {remedy}.")
