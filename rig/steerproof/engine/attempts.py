"""Run a shard, and run it again in smaller batches if the device runs out of memory."""

import gc
from collections.abc import Callable
from typing import TypeVar

import torch

from steerproof.engine.shapes import Shapes
from steerproof.errors import RunStopped

Progress = Callable[[float], None]
Result = TypeVar("Result")


def within_memory(
    attempt: Callable[[Shapes], Result], shapes: Shapes, device: torch.device, note: Callable[[str], None]
) -> Result:
    """Each attempt starts from the first row, so that its shapes describe all its work."""
    while True:
        try:
            with torch.inference_mode(), torch.cuda.device(device if device.type == "cuda" else -1):
                return attempt(shapes)
        except RuntimeError as error:
            if not _is_out_of_memory(error):
                raise
            if shapes.slots == 1:
                raise RunStopped(
                    "Out of memory with one row at a time. Free the device, raise model.gpus, or shorten the text."
                ) from error
        gc.collect()  # outside the handler, whose traceback holds the failed attempt's cache
        torch.cuda.empty_cache()
        note(
            f"Out of memory at a batch of {shapes.slots} rows, so this shard goes on with {shapes.slots // 2}. "
            "In bf16 its results may differ from an undisturbed run's."
        )
        shapes = shapes.halved()


def _is_out_of_memory(error: RuntimeError) -> bool:
    # The CPU allocator, cuBLAS and the CUDA driver raise no class of their own.
    signs = ("can't allocate memory", "CUBLAS_STATUS_ALLOC_FAILED", "out of memory")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def increments(progress: Progress | None, scale: float = 1.0) -> Progress:
    """Turn totals into increments, counting nothing twice when a shard starts again."""
    reported = 0.0

    def report(total: float) -> None:
        nonlocal reported
        if progress and total > reported:
            progress(scale * (total - reported))
            reported = total

    return report
