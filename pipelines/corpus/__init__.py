"""The dataset folder: how it is described, written and read."""
