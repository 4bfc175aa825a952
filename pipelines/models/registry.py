"""Systems by name."""

from importlib import import_module

from pipelines.config import PRESETS, check_choice
from pipelines.errors import NewssumError
from pipelines.models.system import Setup, System
from pipelines.pretrained import require_models

# Each module has `load(setup)`, or `load(argument, setup)` for a name that ends with a colon.
_MODULES = {
    "lead": "extractive.lead",
    "textrank": "extractive.textrank",
    "centroid": "extractive.centroid",
    "ranker": "extractive.ranker",
    "oracle": "extractive.oracle",
    "kmeans:": "extractive.kmeans",
    "model:": "generation.seq2seq",
    "llm:": "generation.llm",
}


def check_name(name: str) -> None:
    """Raises for a name that is no system's, without loading anything."""
    family, colon, argument = name.partition(":")
    if family + colon not in _MODULES or (colon and not argument):
        known = ", ".join(f"{key}MODEL" if key.endswith(":") else key for key in _MODULES)
        raise NewssumError(
            f"There is no system '{name}': choose from {known} "
            "(kmeans takes mbert, distilmbert, xlmr, a folder or a Hub name)."
        )


def generates(name: str) -> bool:
    family, colon, _ = name.partition(":")
    return _MODULES[family + colon].startswith("generation.")


def check_selector(name: str) -> None:
    if name == "none":
        return
    check_name(name)
    if generates(name):
        raise NewssumError(f"{name} is no selector: give an extractive system, or none.")


def load_system(name: str, setup: Setup) -> System:
    check_name(name)
    if setup.budget.size < 1:
        raise NewssumError(f"The budget must be 1 or more, not {setup.budget.size}.")
    check_choice("preset", setup.preset, PRESETS)
    if generates(name):
        require_models()
    family, colon, argument = name.partition(":")
    load = import_module(f"pipelines.models.{_MODULES[family + colon]}").load
    return load(argument, setup) if colon else load(setup)
