"""What `--preset paper` says of itself, in fine-tuning and in pretraining."""

from typing import Any

from pipelines.console import log

# What the loop does, and neither paper mentions.
UNSTATED = {
    "optimizer": "AdamW, with the rate falling linearly to zero",
    "checkpoint": "the one with the lowest validation loss",
}


def announce_paper(paper: dict[str, Any]) -> None:
    """`paper` is the entry of that name in training.json."""
    log.info(f"Assumed, as the {paper['name']} paper does not say: {', '.join(paper['assumed'])}.")
    if paper["changed"]:
        log.warning(f"Not as in the paper: {', '.join(paper['changed'])}.")
