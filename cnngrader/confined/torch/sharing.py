"""Lets PyTorch's workers return tensors in a confined child, which has no shared memory."""

import pickle
from multiprocessing.reduction import ForkingPickler
from typing import Any


def send_tensors_by_value(torch: Any) -> None:
    torch.TypedStorage._new_shared = lambda like, size, **_: torch.empty(
        size, dtype=like.dtype
    )._typed_storage()

    def reduce(tensor: Any) -> Any:
        try:
            return torch.from_numpy, (tensor.numpy(),)
        except (TypeError, RuntimeError):  # NumPy has no such type
            return pickle.loads, (pickle.dumps(tensor),)

    ForkingPickler.register(torch.Tensor, reduce)
