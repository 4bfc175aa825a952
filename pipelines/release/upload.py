"""Calls to the Hub: what a repository holds, and the one commit, with timeouts and retries."""

import gc
import hashlib
import json
import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import huggingface_hub as hub
from huggingface_hub.errors import OfflineModeIsEnabled, RepositoryNotFoundError
from huggingface_hub.utils import build_hf_headers, httpx

from pipelines.console import log
from pipelines.corpus.folder import LEDGER
from pipelines.errors import NewssumError, cause_of
from pipelines.files import check_format, file_digest
from pipelines.release.text_check import LONGEST_NEWSPAPER_NAME

MANIFEST = "newssum-files.json"
MANIFEST_FORMAT = 1
# In a commit's title, so that the mark lasts exactly as long as the history does.
_TEXT_MARK = "[history holds publishers' text]"
_SHARD = re.compile(r"[\w-]+/[\w.]+-\d{5}\.parquet")
ATTEMPTS = 4
# The Hub counts requests in windows of five minutes.
_LONGEST_WAIT = 330

Result = TypeVar("Result")


@dataclass(frozen=True)
class Repository:
    name: str
    kind: str


@dataclass(frozen=True)
class Remote:
    """A repository at one commit. `released` are those of its files that newssum may delete."""

    public: bool
    commit: str | None
    digests: dict[str, str] = field(default_factory=dict)
    released: frozenset[str] = frozenset()
    held_text: bool = False
    corpus: str | None = None


class Manifest(NamedTuple):
    """The files of a release, whether they hold publishers' text, and a dataset's corpus.

    `checked` says that the release was searched for that text before it left.
    """

    files: frozenset[str]
    text: bool
    corpus: str | None = None
    checked: bool = False


def parse_manifest(content: bytes, where: str) -> Manifest:
    try:
        manifest = json.loads(content)
        check_format(manifest["format"], MANIFEST_FORMAT, where)
        files = frozenset([MANIFEST, *manifest["files"]])
        text, checked = manifest["text"] is not False, manifest.get("checked") is True
        return Manifest(files, text, manifest.get("corpus"), checked)
    except (ValueError, KeyError, TypeError):
        raise NewssumError(f"{where} has a damaged {MANIFEST}: restore that file.") from None


def look(repo: Repository) -> Remote | None:
    """None if there is no such repository, or none that this token can see. It only reads."""
    api = hub.HfApi()
    try:
        info = api.repo_info(repo.name, repo_type=repo.kind)
    except RepositoryNotFoundError:
        return None
    at: dict[str, Any] = {"repo_type": repo.kind, "revision": info.sha}
    digests = {
        entry.path: entry.lfs.sha256 if entry.lfs else entry.blob_id
        for entry in api.list_repo_tree(repo.name, recursive=True, **at)
        if isinstance(entry, hub.RepoFile)
    }

    def content(name: str) -> bytes:
        url = hub.hf_hub_url(repo.name, name, **at)
        response = hub.get_session().get(url, headers=build_hf_headers())
        hub.utils.hf_raise_for_status(response)
        return response.content

    if MANIFEST in digests:
        released, text, corpus, checked = parse_manifest(content(MANIFEST), repo.name)
        if not (text or checked) and LEDGER in digests:
            text = _has_text_for_sources(content(LEDGER))
    else:
        # A dataset folder that was uploaded by other means, text and all.
        text, corpus = LEDGER in digests, None
        released = frozenset(filter(_SHARD.fullmatch, digests) if text else ())
    text = text or any(_TEXT_MARK in c.title for c in api.list_repo_commits(repo.name, **at))
    released = released.intersection(digests) - {".gitattributes"}
    return Remote(info.private is not True, info.sha, digests, released, text, corpus)


def _has_text_for_sources(ledger: bytes) -> bool:
    """An unchecked release may have taken its articles or summaries for the newspapers' names."""
    languages = json.loads(ledger).get("sources", {}).values()
    return any(len(name) > LONGEST_NEWSPAPER_NAME for names in languages for name in names)


def is_unchanged(path: Path, remote_digest: str | None) -> bool:
    """The Hub knows a large file by its SHA-256, and a small one by its git blob's id."""
    if remote_digest is None:
        return False
    if len(remote_digest) == 64:
        return file_digest(path) == remote_digest
    with path.open("rb") as file:
        blob = hashlib.sha1(b"blob %d\0" % path.stat().st_size, usedforsecurity=False)
        return hashlib.file_digest(file, lambda: blob).hexdigest() == remote_digest


def create(repo: Repository) -> None:
    """Always private: a repository opens only once it holds the whole release."""
    hub.HfApi().create_repo(repo.name, repo_type=repo.kind, private=True, exist_ok=True)


def make_public(repo: Repository) -> None:
    hub.HfApi().update_repo_settings(repo.name, repo_type=repo.kind, private=False)


def commit(
    repo: Repository,
    remote: Remote,
    folder: Path,
    added: Sequence[str],
    deleted: Sequence[str],
    text: bool,
) -> str:
    additions = [hub.CommitOperationAdd(path, folder / path) for path in added]
    return (
        hub.HfApi()
        .create_commit(
            repo.name,
            [*additions, *map(hub.CommitOperationDelete, deleted)],
            commit_message="Publish with newssum" + f" {_TEXT_MARK}" * (text or remote.held_text),
            repo_type=repo.kind,
            parent_commit=remote.commit,
        )
        .oid
    )


class _Transient(Exception):
    """A 429, a server error or a broken connection, raised past the client's own long retries."""

    def __init__(self, response: httpx.Response | None = None) -> None:
        self.response = response


def with_retries(
    step: Callable[[], Result], repo: Repository, timeout: float, attempts: int = ATTEMPTS
) -> Result:
    """Runs `step`, which must be safe to repeat, and turns the client's failures into one line."""
    attempt = 0
    with _guarded_client(repo, timeout):
        while True:
            attempt += 1
            try:
                return step()
            except NewssumError:
                raise
            except Exception as error:
                cause, remedy, wait = _diagnose(error, repo, 2 ** (attempt - 1))
            # A broken upload's progress bar draws itself when collected: let that precede our line.
            gc.collect()
            if wait is None or wait > _LONGEST_WAIT or attempt == attempts:
                raise NewssumError(f"{cause}: {remedy}.")
            log.warning(f"{cause}: trying again in {wait} s.")
            time.sleep(wait)


def _diagnose(error: BaseException, repo: Repository, pause: int) -> tuple[str, str, int | None]:
    """The cause, the remedy, and the seconds to wait if another try may help."""
    chain = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    response = next((r for e in chain if (r := getattr(e, "response", None)) is not None), None)
    status = getattr(response, "status_code", None)
    again = "run the same command again"
    if isinstance(error, OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set", "unset it, or use --save", None
    if response is not None and status == 429:
        asked = re.search(r"\bt=(\d+)", response.headers.get("RateLimit", ""))
        asked = asked or re.fullmatch(r"(\d+)", response.headers.get("Retry-After", ""))
        wait = int(asked[1]) if asked else pause
        return "The Hub limits the request rate (429)", f"wait {wait} s, then {again}", wait
    if status == 401:
        return "The Hub does not accept the token (401)", "set HF_TOKEN to a valid one", None
    if status == 403:
        remedy = "use a token with write access to it, and check the owner's storage quota"
        return f"The Hub forbids this on {repo.name} (403)", remedy, None
    if status == 412:
        return f"{repo.name} changed during the upload", again, None
    if status == 408 or (status or 0) >= 500:
        return f"The Hub failed ({status})", f"{again} later", pause
    if any(isinstance(each, httpx.TransportError) for each in chain):
        cause = f"The connection to the Hub failed ({type(chain[-1]).__name__})"
        return cause, f"check the network and {again}", pause
    # An address may carry a signature, and a malformed header is quoted whole.
    reason = re.sub(r"https?://\S+", "...", cause_of(error))
    reason = reason.replace(hub.get_token() or "\0", "...")[:200]
    return f"Publishing to {repo.name} failed ({reason})", f"fix that and {again}", None


@contextmanager
def _guarded_client(repo: Repository, timeout: float) -> Iterator[None]:
    """The process's own client, but with timeouts, and without logs that quote signed addresses."""
    client = hub.get_session()
    send = client.send

    def guarded(request: httpx.Request, **options: Any) -> httpx.Response:
        # On the request, because some calls pass a timeout of None.
        request.extensions["timeout"] = httpx.Timeout(timeout).as_dict()
        try:
            response = send(request, **options)
        except httpx.TransportError as error:
            raise _Transient from error
        if response.status_code in (408, 429) or response.status_code >= 500:
            response.close()
            raise _Transient(response)
        if response.is_success and request.url.path.split("/")[-2:-1] == ["preupload"]:
            # The client would commit the other files without a word.
            for file in response.json()["files"]:
                if file.get("shouldIgnore"):
                    raise NewssumError(
                        f"The .gitignore of {repo.name} shuts out {file['path']}: remove its rule."
                    )
        return response

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    vars(client)["send"] = guarded
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
        del vars(client)["send"]
