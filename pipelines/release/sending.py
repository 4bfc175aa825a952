"""The plan of a release, and carrying it out on the Hub."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from huggingface_hub import constants, get_token

from pipelines.console import log
from pipelines.errors import NewssumError
from pipelines.release import upload
from pipelines.release.retrying import ATTEMPTS, patiently
from pipelines.release.upload import Remote, Repository


@dataclass(frozen=True)
class File:
    path: str
    size: int
    # write (to a folder), upload, keep (the repository has it already) or delete.
    action: str


@dataclass(frozen=True)
class Plan:
    """What a release holds and does. `commit` is set once this call has made one."""

    kind: str
    repo: str | None
    text: bool
    files: tuple[File, ...]
    visibility: str
    commit: str | None = None
    corpus: str | None = None

    def paths(self, action: str) -> list[str]:
        return [file.path for file in self.files if file.action == action]


def send(
    local: Plan,
    staged: Path,
    public: bool,
    dry_run: bool,
    timeout: float,
    show: Callable[[Plan], None],
) -> Plan:
    repo = Repository(str(local.repo), local.kind)
    try:
        attempts = 1 if dry_run else ATTEMPTS
        before = patiently(lambda: upload.look(repo), repo, timeout, attempts)
    except NewssumError as error:
        if not dry_run:
            raise
        log.warning(f"Dry run, without knowing what {repo.name} holds. {error}")
        plan = replace(_against(local, staged, None, public), visibility="unknown")
        show(plan)
        return plan
    plan = _against(local, staged, before, public)
    show(plan)
    _check_remote(plan, before, public)
    if before and before.held_text and not plan.text:
        log.warning(
            f"An earlier release in {repo.name} had publishers' text, and its history still holds "
            "it. Only deleting the repository is sure to remove it."
        )
    if plan.text and public:
        log.warning("This makes publishers' text public: be sure that you have the right to.")
    if dry_run:
        log.info("Dry run: nothing was sent.")
        return plan

    def bring_up_to_date() -> str | None:
        # Each try looks afresh: a commit whose answer was lost must not be made twice.
        if not (remote := upload.look(repo)):
            upload.create(repo)
            if not (remote := upload.look(repo)):
                raise NewssumError(f"The token cannot see {repo.name}: use one with write access.")
        _check_remote(plan, remote, public)
        now = plan if remote == before else _against(local, staged, remote, public)
        added, deleted, head = now.paths("upload"), now.paths("delete"), remote.commit
        if added or deleted:
            head = upload.commit(repo, remote, staged, added, deleted, plan.text)
        if public and not remote.public:
            upload.make_public(repo)
        return head

    head = patiently(bring_up_to_date, repo, timeout)
    made = None if before and head == before.commit else head
    address = f"{constants.ENDPOINT}/{'datasets/' * (repo.kind == 'dataset')}{repo.name}"
    log.info(
        f"Published {address}" if made else f"No file changed, so {address} has no new commit."
    )
    return replace(plan, commit=made)


def _against(local: Plan, staged: Path, remote: Remote | None, public: bool) -> Plan:
    digests, released = (remote.digests, remote.released) if remote else ({}, frozenset())
    same = {f.path: upload.is_unchanged(staged / f.path, digests.get(f.path)) for f in local.files}
    files = [replace(f, action="keep" if same[f.path] else "upload") for f in local.files]
    files += [File(path, 0, "delete") for path in sorted(released - same.keys())]
    if remote is None:
        visibility = f"new, {'PUBLIC' if public else 'private'}"
        if not get_token():
            visibility += " (without a token, an existing private one cannot be seen)"
    elif remote.public:
        visibility = "exists, PUBLIC"
    elif public:
        visibility = "exists, private, to be made PUBLIC with its history and its other files"
    else:
        visibility = "exists, private"
    return replace(local, files=tuple(files), visibility=visibility)


def _check_remote(plan: Plan, remote: Remote | None, public: bool) -> None:
    if remote and remote.corpus not in (None, plan.corpus):
        raise NewssumError(
            f"{plan.repo} holds {remote.corpus}, which {plan.corpus} would replace: "
            "give another --repo."
        )
    if remote and remote.public and not public:
        raise NewssumError(
            f"{plan.repo} exists and is public: pass --public to write to it, or name another."
        )
    if remote and not remote.public and public and remote.held_text and not plan.text:
        raise NewssumError(
            f"The history of {plan.repo} holds publishers' text, so it must stay private: "
            "give another --repo for the public release."
        )
