"""What a run under `--preset paper` assumes, and where its options leave the paper."""

from collections.abc import Sequence
from typing import Any

from pipelines.models.pretraining.sizes import SIZES, Size
from pipelines.models.pretraining.tasks import GAP_SHARE, MASKED_SHARE, MEAN_SPAN, TASKS
from pipelines.models.training.paper import UNSTATED
from pipelines.models.training.schedule import Schedule

# As the published NASCA and NASES have them.
_KNOWN = ("layers", "width", "heads", "vocab_size", "max_length")
_SHAPING = ("steps", "learning_rate", "warmup_steps", "weight_decay", "max_grad_norm", "precision")
_UNSTATED = UNSTATED | {
    "windows": "two or more whole sentences of one document",
    "infilling": f"{MASKED_SHARE:.0%} of the tokens, in spans of Poisson({MEAN_SPAN}) length",
    "gap-sentences": f"the {GAP_SHARE:.0%} with the highest ROUGE-1 F1, counted on tokens",
    "next-segment": "the rest of the window, from a sentence drawn uniformly",
}


def against_paper(size: Size, tasks: Sequence[str], schedule: Schedule) -> dict[str, Any]:
    """Ahuir et al. name the architecture and the tasks, and give no other setting."""
    theirs, ours = vars(SIZES["large"]), vars(size)
    changed = {name: ours[name] for name in _KNOWN if ours[name] != theirs[name]}
    if len(tasks) < len(TASKS):
        changed["tasks"] = list(tasks)
    assumed = {name: getattr(schedule, name) for name in _SHAPING} | _UNSTATED
    return {
        "name": "DACSA",
        "assumed": {"batch_size": size.batch_size, **assumed},
        "changed": changed,
    }
