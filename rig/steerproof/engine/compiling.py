"""Compile a model's kernels side by side, rather than one after another as each is first launched."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

import torch

THREADS = 8
_noted: ContextVar[dict[object, Callable[[], Any]] | None] = ContextVar("launches", default=None)


class Kernel:
    """A Triton kernel, whose launches `compile_ahead` can note instead of making."""

    def __init__(self, jitted: Any) -> None:
        self.jitted = jitted

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., Any]:
        if (noted := _noted.get()) is None:
            return self.jitted[grid]

        def note(*arguments: Any, **options: Any) -> None:
            signature = (self, *(getattr(each, "dtype", each) for each in arguments))
            noted[signature] = partial(self._compile, grid, arguments, options)

        return note

    def _compile(self, grid: tuple[int, ...], arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        with torch.cuda.device(arguments[0].device):
            self.jitted.warmup(*arguments, grid=grid, **options)[grid]  # indexing it builds the launcher


@cache
def start_compiler() -> list[Future[Any]]:
    """Before its first kernel, Triton builds its driver and hashes itself. This sets both going in threads."""
    import triton.runtime.cache

    pool = ThreadPoolExecutor()
    return [pool.submit(lambda: triton.runtime.driver.active), pool.submit(lambda: triton.runtime.cache.triton_key())]


def compile_ahead(work: Callable[[], None]) -> None:
    """Compile every kernel that `work` launches. None of them runs, so its results are garbage."""
    starting = start_compiler()
    noted: dict[object, Callable[[], Any]] = {}
    token = _noted.set(noted)
    try:
        work()
    finally:
        _noted.reset(token)
    wait(starting)  # or each thread would do that again
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda build: build(), noted.values()))
