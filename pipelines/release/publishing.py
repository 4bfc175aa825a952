"""Publish a dataset or a model: stage the release, show the plan, then save or upload it."""

import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from huggingface_hub import constants, get_token
from huggingface_hub.utils import validate_repo_id

from pipelines.console import log
from pipelines.corpus.folder import LEDGER, open_dataset
from pipelines.errors import NewssumError
from pipelines.files import PathLike, write_json
from pipelines.release import upload
from pipelines.release.dataset import write_release
from pipelines.release.model import write_model_release
from pipelines.release.secrets import check_secrets
from pipelines.release.text_check import check_text_free
from pipelines.release.upload import ATTEMPTS, MANIFEST, Remote, Repository, with_retries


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

    def __repr__(self) -> str:
        actions = Counter(file.action for file in self.files)
        files = ", ".join(f"{action} {count}" for action, count in actions.items())
        text = " with publishers' text" * self.text
        return f"<Plan for a {self.kind}{text} to {self.repo or 'a folder'}; files: {files}>"

    def paths(self, action: str) -> list[str]:
        return [file.path for file in self.files if file.action == action]


def publish(
    folder: PathLike,
    repo: str | None = None,
    *,
    public: bool = False,
    with_text: bool = False,
    dry_run: bool = False,
    save: PathLike | None = None,
    results: PathLike | None = None,
    allow_incomplete: bool = False,
    timeout: float = 120,
    show: Callable[[Plan], None] = lambda plan: None,
) -> Plan:
    """Publish a dataset or a trained model to the Hugging Face Hub, in one commit.

    Args:
        folder: A `Dataset`, or the folder of a dataset or a trained model.
        repo: The Hub repository, as "owner/name". Not needed with `save`.
        public: Make the repository public, or write to a public one.
        with_text: Add the publishers' text. By default there are URLs and hashes in its place.
        dry_run: Make the plan, and send nothing.
        save: Write the release to this folder, and upload nothing.
        results: A benchmark's folder, for the scores on a model's card.
        allow_incomplete: Publish a build that has fetches to retry.
        timeout: Seconds to wait for a silent Hub.
        show: Is called with the plan before anything is written.

    Returns:
        The plan: each file with what was done to it, and the new commit if there is one.

    Example:
        >>> newssum.publish("out", save="release")
    """
    source, target = Path(folder), None if save is None else Path(save).resolve()
    if not source.is_dir():
        raise NewssumError(f"{source} is no folder: give a dataset's or a trained model's.")
    kind = "dataset" if (source / LEDGER).exists() else "model"
    if repo is not None or not target:
        _check_name(repo)
    if target:
        _check_target(target, source)
        target.parent.mkdir(parents=True, exist_ok=True)
    elif not (dry_run or get_token()):
        raise NewssumError("There is no Hub token: set HF_TOKEN, or run `hf auth login`.")
    # Beside the target, so that one rename puts the whole release in place.
    with tempfile.TemporaryDirectory(prefix=".newssum-", dir=target and target.parent) as scratch:
        staged = Path(scratch) / "release"
        staged.mkdir()
        if kind == "model":
            if with_text:
                raise NewssumError(f"--with-text is for datasets, and {source} has no {LEDGER}.")
            messages = write_model_release(source, staged, repo, results, allow_incomplete)
        elif results:
            raise NewssumError("--results is for models: leave it out for a dataset.")
        else:
            messages = _write_dataset(source, staged, repo, with_text, allow_incomplete)
        manifest = {"format": upload.MANIFEST_FORMAT, "text": with_text, "files": _listing(staged)}
        release = open_dataset(staged) if kind == "dataset" else None
        corpus = release.ledger["corpus"] if release else None
        write_json(staged / MANIFEST, manifest | {"corpus": corpus, "checked": True})
        if release and not with_text:
            check_text_free(open_dataset(source), release, _listing(staged))
        check_secrets(staged, _listing(staged), source, release.columns if release else None)
        for message in messages:
            log.warning(message)
        files = tuple(File(p, (staged / p).stat().st_size, "write") for p in _listing(staged))
        plan = Plan(kind, repo, with_text, files, "not looked up", corpus=corpus)
        if not target:
            return _send(plan, staged, public, dry_run, timeout, show)
        show(plan)
        _check_target(target, source)
        if target.exists():
            target.rename(Path(scratch) / "earlier")
        staged.rename(target)
        log.info(f"Saved the release to {save}. Nothing was uploaded.")
        return plan


def _write_dataset(
    source: Path, staged: Path, repo: str | None, with_text: bool, allow_incomplete: bool
) -> list[str]:
    dataset = open_dataset(source)
    if not (dataset.complete or allow_incomplete):
        raise NewssumError(
            f"{source} is incomplete, with fetches still to retry: run its build again, "
            "or pass --allow-incomplete."
        )
    return write_release(dataset, staged, with_text, repo)


def _send(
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
        before = with_retries(lambda: upload.look(repo), repo, timeout, attempts)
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

    head = with_retries(bring_up_to_date, repo, timeout)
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


def _check_name(repo: str | None) -> None:
    try:
        validate_repo_id(repo or "")
        valid = "/" in (repo or "")
    except ValueError:
        valid = False
    if not valid:
        raise NewssumError("--repo takes a Hub name, OWNER/NAME, of letters, digits and -_. alone.")


def _check_target(target: Path, source: Path) -> None:
    if source.resolve().is_relative_to(target) or Path.cwd().is_relative_to(target):
        raise NewssumError(f"--save would replace {target}, which is in use: give a new folder.")
    if target.is_file():
        raise NewssumError(f"{target} is a file: give --save a new or empty folder.")
    earlier: frozenset[str] = frozenset()
    if (target / MANIFEST).is_file():
        earlier = upload.parse_manifest((target / MANIFEST).read_bytes(), str(target)).files
    if others := [path for path in _listing(target) if path not in earlier]:
        raise NewssumError(
            f"{target} holds {others[0]}, which no release wrote: give --save a new folder."
        )


def _listing(folder: Path) -> list[str]:
    files = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return sorted(path.relative_to(folder).as_posix() for path in files)
