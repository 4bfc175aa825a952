"""The decoding settings: the checkpoint's, then the paper's, then the user's."""

from typing import Any

from pipelines.models.checkpoint import (
    PAPER_DECODING,
    Recipe,
    published_decoding,
    read_config,
    read_file,
)
from pipelines.models.generation.choices import check_room
from pipelines.models.loading import quiet_loading
from pipelines.models.system import Setup

# Set alike for every checkpoint, or no part of the search.
_UNTOLD = ("do_sample", "num_return_sequences", "use_cache", "output_", "return_dict")


def decoding_settings(name: str, recipe: Recipe, limit: int | None, setup: Setup) -> dict[str, Any]:
    """Settings for a GenerationConfig, whose lengths count the decoder's start token."""
    settings = _stored(name)
    # 20 is what transformers writes when no limit was chosen, and would cut every summary short.
    if settings.get("max_length") == 20 and not recipe.languages:
        del settings["max_length"]
    # transformers lets these two beat min_length and max_length, whoever set those.
    for side in ("min", "max"):
        if (count := settings.pop(f"{side}_new_tokens", None)) is not None:
            settings[f"{side}_length"] = count + 1
    settings = {"num_beams": 1, "min_length": 0, "max_length": recipe.target_tokens} | settings
    settings |= published_decoding(name)
    if setup.preset == "paper":
        settings |= PAPER_DECODING["WikinewsSum" if setup.multi_document else "DACSA"]
    settings["max_length"] = min(settings["max_length"], limit or settings["max_length"])

    asked = setup.generation
    check_room(name, max(asked.min_tokens or 0, asked.max_tokens or 0), limit and limit - 1)
    if asked.beams:
        settings["num_beams"] = asked.beams
    if asked.min_tokens is not None:
        settings["min_length"] = asked.min_tokens + 1
        settings["max_length"] = max(settings["max_length"], settings["min_length"])
    if asked.max_tokens:
        settings["max_length"] = asked.max_tokens + 1
    settings["min_length"] = min(settings["min_length"], settings["max_length"])
    if settings["num_beams"] == 1:
        settings.pop("length_penalty", None)
        settings.pop("early_stopping", None)
    # A sampled summary would depend on its batch, and give other scores on every run.
    for key in ("temperature", "top_k", "top_p", "transformers_version", "_from_model_config"):
        settings.pop(key, None)
    return settings | {"do_sample": False, "num_return_sequences": 1, "use_cache": True}


def described(settings: dict[str, Any]) -> str:
    rest = dict(settings)
    beams, least, most = map(rest.pop, ("num_beams", "min_length", "max_length"))
    others = [
        f"{key} {value}"
        for key, value in sorted(rest.items())
        if not (key.startswith(_UNTOLD) or key.endswith("_token_id"))
    ]
    return ", ".join([f"beam size {beams}, length {least} to {most}", *others])


def _stored(name: str) -> dict[str, Any]:
    from transformers import GenerationConfig

    # Not `from_pretrained`, which raises the same error for a damaged file as for an absent one.
    stored = read_file(name, "generation_config.json")
    with quiet_loading(name):
        if stored is None:
            # Older checkpoints keep these settings in config.json.
            config = GenerationConfig.from_model_config(read_config(name))
        else:
            config = GenerationConfig.from_dict(stored)
    return {key: value for key, value in config.to_diff_dict().items() if value is not None}
