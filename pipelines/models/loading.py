"""Pretrained models, from a folder or the Hub. torch is imported only when one is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipelines.corpus.fingerprint import fingerprint, input_fingerprint
from pipelines.errors import NewssumError

if TYPE_CHECKING:
    import torch

# A trainer leaves these beside the weights; they are large and shape no prediction.
_TRAINING_STATE = ("optimizer", "scheduler", "rng_state", "trainer_state", "training_args", ".")
# An encoder's pooler is never read, and BART's output bias is zeros either way.
_DISPENSABLE = ("pooler", "final_logits_bias")


def require_models() -> None:
    for library in ("torch", "transformers"):
        try:
            found = find_spec(library)
        except ImportError:
            found = None
        if found is None:
            raise NewssumError(
                f"This needs {library}, which is not installed: pip install 'newssum[models]'"
            )


def pick_device(name: str | None) -> "torch.device":
    require_models()
    import torch

    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):
        raise NewssumError(
            f"torch cannot use the device '{name}' here: leave --device out, or give cpu."
        ) from None
    return device


def load_tokenizer(name: str) -> Any:
    require_models()
    from transformers import AutoTokenizer

    with quiet_loading(name):
        tokenizer = AutoTokenizer.from_pretrained(name, local_files_only=is_offline(name))
        # Without its files, transformers makes a tokeniser that finds every word unknown.
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ValueError("it has no tokeniser files")
    return tokenizer


def load_encoder(
    name: str, device: "torch.device | str", layers: int | None = None
) -> tuple[Any, Any]:
    """The tokeniser and the encoder, cut after `layers` layers (-1 leaves out the last one)."""
    tokenizer = load_tokenizer(name)
    from transformers import AutoConfig, AutoModel

    with quiet_loading(name):
        config = AutoConfig.from_pretrained(name, local_files_only=is_offline(name))
        if layers is not None:
            total = config.num_hidden_layers
            if not -total <= layers <= total:
                raise NewssumError(f"{name} has {total} layers, so it has no layer {layers}.")
            config.num_hidden_layers = layers if layers >= 0 else total + layers
    model = load_weights(AutoModel, name, config=config)
    if config.is_encoder_decoder:
        model = model.get_encoder()
    return tokenizer, model.to(device)


def load_weights(model_class: Any, name: str, dtype: str = "float32", **options: Any) -> Any:
    """The model, on the CPU and in evaluation mode."""
    with quiet_loading(name):
        model, report = model_class.from_pretrained(
            name,
            dtype=dtype,
            output_loading_info=True,
            local_files_only=is_offline(name),
            **options,
        )
        # transformers fills missing weights at random, which would give scores that mean nothing.
        for key in sorted(report["missing_keys"]):
            if not any(part in key for part in _DISPENSABLE):
                raise ValueError(f"its weights lack {key}")
    return model.eval()


def weights_fingerprint(name: str) -> str:
    """A digest of a folder's files, or the commit of a Hub model (the cached one when offline)."""
    if Path(name).is_dir():
        files = sorted(
            file
            for file in Path(name).iterdir()
            if file.is_file() and not file.name.startswith(_TRAINING_STATE)
        )
        return fingerprint({file.name: input_fingerprint(file) for file in files})
    from huggingface_hub import hf_hub_download

    try:
        # The cache keeps each file in a folder named after its commit.
        config = hf_hub_download(name, "config.json", local_files_only=is_offline(name))
        return Path(config).parent.name
    except Exception as error:
        raise _unloadable(name, error) from error


@cache
def is_offline(name: str) -> bool:
    """Whether to read local files only. With no network, transformers retries for minutes."""
    if Path(name).is_dir():
        return True
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"))
    except Exception as error:
        return not isinstance(error, HfHubHTTPError)
    return False


@contextmanager
def quiet_loading(name: str) -> Iterator[None]:
    """Silences transformers, and turns its many kinds of failure into one line."""
    try:
        with silenced():
            yield
    except NewssumError:
        raise
    except Exception as error:
        raise _unloadable(name, error) from error


@contextmanager
def silenced() -> Iterator[None]:
    """Without transformers' reports and progress bars."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _unloadable(name: str, error: Exception) -> NewssumError:
    cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")[:160]
    return NewssumError(
        f"Cannot load the model '{name}' ({cause}): give a model's folder, or its name on the "
        "Hugging Face Hub with the network on."
    )
