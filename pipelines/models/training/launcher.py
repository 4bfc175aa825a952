"""What torchrun or `accelerate launch` tells a process. Importing this does not import torch."""

import os


def is_main_process() -> bool:
    """Under a launcher, one process speaks for all."""
    return os.environ.get("RANK", "0") == "0"
