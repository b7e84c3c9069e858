"""The machine's GPUs, and the part of the machine that one submission gets."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Share:
    threads: int | None = None  # None is every core
    gpu: str | None = None  # a value for CUDA_VISIBLE_DEVICES; None is every card


def gpu_cards() -> list[str]:
    """The NVIDIA cards that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    present = [str(number) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or not present:
        return present
    return [card for card in visible.split(",") if card and card != "-1"]
