"""A build's options: one dataclass gives both the ledger's settings and the up-to-date key."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

from pipelines.config import PRESETS, check_choice
from pipelines.corpus.filters import UserFilters
from pipelines.corpus.receipt import Receipt, receipt_for

# Metadata for fields that are in the key but not in the ledger, which is published. The key has
# the content of `FILES`, a list of paths.
UNLISTED, FILES = {"role": "unlisted"}, {"role": "files"}


@dataclass(frozen=True, kw_only=True)
class BuildOptions:
    """Each corpus adds its own fields. A plain field is both listed and part of the key."""

    preset: str
    seed: int
    clean: bool = False
    filters: UserFilters = field(metadata={"role": "code"})
    keep_splits: list[Path] = field(metadata=FILES)

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, PRESETS)

    @property
    def strict(self) -> bool:
        """Whether our own filters are added to the paper's."""
        return self.preset != "paper"

    def settings(self) -> dict[str, Any]:
        """For the ledger. The fields of a nested dataclass are listed one by one."""
        listed: dict[str, Any] = {}
        for name, value in self._with_role(None).items():
            listed |= asdict(value) if is_dataclass(type(value)) else {name: value}
        return listed | ({"filters": self.filters.names} if self.filters else {})

    def receipt(self, work: Path, stores: Sequence[str]) -> Receipt | None:
        """None with a user's filters: we cannot tell whether their answers have changed."""
        if self.filters:
            return None
        package = type(self).__module__.partition(".")[0]
        key = (self.settings(), *self._with_role("unlisted").values())
        return receipt_for(work, package, key, self._with_role("files"), stores)

    def _with_role(self, role: str | None) -> dict[str, Any]:
        chosen = (each.name for each in fields(self) if each.metadata.get("role") == role)
        return {name: getattr(self, name) for name in chosen}
