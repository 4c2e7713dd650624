"""The sizes of a workload, in a file of their own so that speed.py need not load PyTorch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    batch: int
    width: int = 0
    context: int = 64
    vocabulary: int = 0
    side: int = 28  # of a picture
    channels: int = 1


DEFAULT = {
    "mlp": Sizes(batch=128, width=256),
    "cnn": Sizes(batch=64, width=32),
    "gpt": Sizes(batch=12, width=128),
    "llama": Sizes(batch=12, width=128),
    "texture": Sizes(batch=8192),
    "gpt2": Sizes(batch=4, width=768, vocabulary=50257),
}
