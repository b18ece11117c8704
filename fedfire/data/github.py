"""Lists and downloads the files of a public GitHub repository at one commit."""

import hashlib
from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from fedfire.errors import DownloadError


class RemoteFile(BaseModel):
    path: str
    type: Literal["blob", "tree", "commit"]
    sha: str
    size: int = 0


class _Tree(BaseModel):
    tree: list[RemoteFile]
    truncated: bool


class GitHub:
    def __init__(
        self, api: str = "https://api.github.com", raw: str = "https://raw.githubusercontent.com"
    ) -> None:
        self._api, self._raw = api, raw
        self._client = httpx.Client(timeout=httpx.Timeout(60, connect=4), follow_redirects=True)

    def close(self) -> None:
        self._client.close()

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
        content = self._get(f"{self._raw}/{repository}/{commit}/{quote(file.path)}")
        if hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() != file.sha:
            raise DownloadError(f"{file.path} arrived damaged; run the command again to resume.")
        return content

    def _tree(self, repository: str, tree: str) -> list[RemoteFile]:
        url = f"{self._api}/repos/{repository}/git/trees/{tree}"
        try:
            listing = _Tree.model_validate_json(self._get(url))
        except ValidationError:
            raise DownloadError(f"{url} did not send a listing; check your proxy.") from None
        if listing.truncated:
            raise DownloadError(f"{repository} is too large to list; leave this source out.")
        return listing.tree

    def _get(self, url: str) -> bytes:
        try:
            return self._client.get(url).raise_for_status().content
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            cause = f"refused the request (status {status})"
            when = "in an hour" if status in {403, 429} else "later"
        except httpx.HTTPError as error:
            cause, when = f"is out of reach ({error or type(error).__name__})", "when it is back"
        raise DownloadError(f"{httpx.URL(url).host} {cause}; run the command again {when}.")
