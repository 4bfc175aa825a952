"""Datasets on the Hugging Face Hub, by name."""

import re
from pathlib import Path

from pipelines.errors import NewssumError, cause_of
from pipelines.tables import is_table

_HUB_NAME = re.compile(r"\w[\w-]*/\w[\w.-]*")
_FILE_NAME = re.compile(r".*\.(?:html?|warc|gz|txt|pdf)", re.I)


def is_hub_name(path: Path) -> bool:
    """Whether this is owner/name, and not a local path or a mistyped one."""
    named = _HUB_NAME.fullmatch(path.as_posix()) and not _FILE_NAME.fullmatch(path.name)
    return bool(named) and not (path.parent.exists() or is_table(path))


def download_dataset(name: str, cache: Path | None = None, offline: bool = False) -> Path:
    from huggingface_hub import errors, get_token, snapshot_download

    try:
        return Path(
            snapshot_download(name, repo_type="dataset", cache_dir=cache, local_files_only=offline)
        )
    except Exception as error:
        # The client wraps refusals in other errors, and its transport has errors of its own.
        refusal = next(
            (e for e in (error, error.__cause__) if isinstance(e, errors.RepositoryNotFoundError)),
            None,
        )
        if offline:
            cause = "has not been downloaded to the work folder: run once without --offline"
        elif isinstance(refusal, errors.GatedRepoError) and get_token():
            cause = "is gated, and your token has no access: accept the terms on its Hub page"
        elif isinstance(refusal, errors.GatedRepoError):
            cause = "is gated: accept the terms on its Hub page, then set HF_TOKEN to your token"
        elif refusal:
            cause = "is neither a path nor a dataset that you can see: check the name and HF_TOKEN"
        else:
            reason = cause_of(error)[:200]
            cause = f"could not be downloaded ({reason}): run again, or give a local copy"
        raise NewssumError(f"{name} {cause}.") from None
