"""Lists and downloads the files of a public GitHub repository at one commit."""

import hashlib
import tarfile
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import IO, Literal
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from fedfire.core.errors import DownloadError
from fedfire.data.fetch.downloads import Downloader, host_of
from fedfire.data.fetch.retries import TransferError


class RemoteFile(BaseModel):
    """An entry of a repository's tree, with its git hash."""

    path: str
    type: Literal["blob", "tree", "commit"]
    sha: str
    size: int = 0

    def is_content(self, content: bytes) -> bool:
        return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == self.sha


class _Tree(BaseModel):
    """GitHub's listing of a folder."""

    tree: list[RemoteFile]
    truncated: bool


class GitHub:
    """A client of GitHub's API and of its server of raw files."""

    def __init__(
        self, api: str = "https://api.github.com", raw: str = "https://raw.githubusercontent.com"
    ) -> None:
        self._api = api
        self._raw = raw
        # Each has a rate limit of its own.
        self._api_client = Downloader()
        self._raw_client = Downloader()

    def cancel(self) -> None:
        self._api_client.cancel()
        self._raw_client.cancel()

    def close(self) -> None:
        self._api_client.close()
        self._raw_client.close()

    def list_files(self, repository: str, commit: str, folder: str) -> list[RemoteFile]:
        """Descend to the folder first: a recursive listing stops at 100,000 entries."""
        tree = commit
        for name in PurePosixPath(folder).parts:
            children = {file.path: file.sha for file in self._tree(repository, tree)}
            if name not in children:
                raise DownloadError(f"{repository} has no folder {folder}; leave this source out.")
            tree = children[name]
        return [
            file.model_copy(update={"path": f"{folder}/{file.path}"})
            for file in self._tree(repository, f"{tree}?recursive=1")
            if file.type == "blob"
        ]

    def download(self, repository: str, commit: str, file: RemoteFile) -> bytes:
        url = f"{self._raw}/{repository}/{commit}/{quote(file.path)}"
        return self._raw_client.get(url, file.is_content)

    def download_archive(
        self,
        repository: str,
        commit: str,
        files: Iterable[RemoteFile],
        keep: Callable[[RemoteFile, bytes], None],
    ) -> None:
        """One request for many files. ``keep`` gets each as it arrives, unless it is damaged."""
        missing = {file.path: file for file in files}

        def read(stream: IO[bytes]) -> None:
            with tarfile.open(fileobj=stream, mode="r|gz") as archive:
                for member in archive:
                    file = missing.get(member.name.partition("/")[2])
                    if not (file and member.isfile() and member.size == file.size):
                        continue
                    packed = archive.extractfile(member)
                    content = packed.read() if packed else b""
                    if file.is_content(content):
                        keep(missing.pop(file.path), content)
                    if not missing:
                        return

        url = f"{self._api}/repos/{repository}/tarball/{commit}"
        try:
            self._api_client.stream(url, read, f"Fetching {repository}")
        except tarfile.TarError:
            raise TransferError(f"The archive of {repository} arrived damaged") from None

    def _tree(self, repository: str, tree: str) -> list[RemoteFile]:
        url = f"{self._api}/repos/{repository}/git/trees/{tree}"
        try:
            listing = _Tree.model_validate_json(self._api_client.get(url))
        except ValidationError:
            raise DownloadError(f"{host_of(url)} sent no listing; check your proxy.") from None
        if listing.truncated:
            raise DownloadError(f"{repository} is too large to list; leave this source out.")
        return listing.tree
