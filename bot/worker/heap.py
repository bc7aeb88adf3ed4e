"""Randomises where things lie in memory, so that a side's history of allocations is noise and not bias."""

import random
from collections.abc import Iterable

import torch

WINDOW = 64 << 10
ALIGNMENT = 64
# Larger blocks are mapped on their own, so the heap's history does not reach them.
LARGEST_MOVED = 32 << 20

_padding: list[object] = []


def pad(rng: random.Random) -> None:
    """Leave random holes in Python's pools and in malloc's heap."""
    blocks = [bytes(rng.randrange(1 << rng.randrange(4, 15))) for _ in range(rng.randrange(100, 400))]
    _padding.extend(block for block in blocks if rng.random() < 0.5)


def furrow(rng: random.Random) -> list[torch.Tensor]:
    """Take random pieces of the heap, so that results land somewhere new for as long as these are held."""
    return [torch.empty(rng.randrange(1 << rng.randrange(12, 23)), dtype=torch.uint8, device="cpu") for _ in range(8)][
        ::2
    ]


def scatter(storages: Iterable[torch.UntypedStorage], rng: random.Random) -> list[torch.UntypedStorage]:
    """Move each storage to a random offset. Views, strides and autograd's saved tensors follow it.

    Returns the old memory, which must outlive the case: native code may have kept a pointer to it.
    """
    vacated = []
    for storage in storages:
        offset = rng.randrange(0, WINDOW, ALIGNMENT)
        size = storage.nbytes()
        if _movable(storage):
            window = min(WINDOW, max(4096, size))  # Thousands of tiny tensors must not take 64 KB each.
            room = torch.UntypedStorage(size + window)  # type: ignore[no-untyped-call]
            start = (offset - room.data_ptr()) % (window - window % ALIGNMENT)
            target = room[start : start + size]
            target.copy_(storage)
            storage._swap_data_ptr_(target)  # type: ignore[attr-defined]
            vacated.append(target)
    return vacated


def _movable(storage: torch.UntypedStorage) -> bool:
    return (
        hasattr(storage, "_swap_data_ptr_")  # Older releases of torch lack it, and have only the padding.
        and storage.device.type == "cpu"
        and 0 < storage.nbytes() <= LARGEST_MOVED
        and storage.resizable()  # Memory that is shared with numpy is not.
        and not storage.is_shared()
    )
