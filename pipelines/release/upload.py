"""A release in a Hub repository: what is there, what would change, and the one commit."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub as hub
from huggingface_hub.errors import RepositoryNotFoundError
from huggingface_hub.utils import build_hf_headers

from pipelines.corpus.folder import LEDGER
from pipelines.errors import NewssumError
from pipelines.files import check_format, file_digest
from pipelines.release.text_check import LONGEST_NEWSPAPER_NAME

MANIFEST = "newssum-files.json"
MANIFEST_FORMAT = 1
# In a commit's title, so that the mark lasts exactly as long as the history does.
_TEXT_MARK = "[history holds publishers' text]"
_SHARD = re.compile(r"[\w-]+/[\w.]+-\d{5}\.parquet")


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
    api = hub.HfApi()
    additions = [hub.CommitOperationAdd(path, folder / path) for path in added]
    api.preupload_lfs_files(repo.name, additions, repo_type=repo.kind, free_memory=False)
    for addition in additions:
        # The client would commit the rest without a word.
        if getattr(addition, "_should_ignore", False):
            raise NewssumError(
                f"The .gitignore of {repo.name} shuts out {addition.path_in_repo}: remove its rule."
            )
    return api.create_commit(
        repo.name,
        [*additions, *map(hub.CommitOperationDelete, deleted)],
        commit_message="Publish with newssum" + f" {_TEXT_MARK}" * (text or remote.held_text),
        repo_type=repo.kind,
        parent_commit=remote.commit,
    ).oid
