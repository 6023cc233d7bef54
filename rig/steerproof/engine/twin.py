"""A second set of modules over the same weights, which the engine may rewire while the user's model stays as it is."""

import copy
import inspect
import types
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import nn

# What accelerate and torch.compile leave on a module. Each is bound to the original.
BOUND = ("forward", "_old_forward", "_hf_hook", "_compiled_call_impl")


def twin_of(module: nn.Module, configs: dict[int, Any]) -> Any:
    """Parameters, buffers and the user's hooks stay shared. `configs` is deepcopy's memo, so one config stays one."""
    twin = object.__new__(type(module))
    fields = vars(twin)
    fields.update({name: value for name, value in vars(module).items() if name not in BOUND}, training=False)
    children = module._modules.items()
    fields["_modules"] = {name: None if child is None else twin_of(child, configs) for name, child in children}
    fields.update(_parts(twin))
    if "config" in fields:
        fields["config"] = copy.deepcopy(fields["config"], configs)
    return twin


@contextmanager
def quick_lookups(modules: Sequence[nn.Module]) -> Iterator[None]:
    """As in a twin, but on the model's own modules, and only meanwhile."""
    added = [(vars(module), _parts(module)) for module in modules]
    try:
        for fields, parts in added:
            fields.update(parts)
        yield
    finally:
        for fields, parts in added:
            for name in parts:
                fields.pop(name, None)


def _parts(module: nn.Module) -> dict[str, Any]:
    """As plain fields they are found without Module.__getattr__, which takes a tenth of a small step's time."""
    parts = module._modules | module._parameters
    return {name: part for name, part in parts.items() if part is not None and name not in vars(module)}


def forward_with(module: nn.Module, **helpers: Callable[..., Any]) -> Callable[..., Any]:
    """The module's own forward, with some of the functions that it calls swapped for this module alone."""
    forward = inspect.unwrap(type(module).forward)
    swapped = types.FunctionType(
        forward.__code__, forward.__globals__ | helpers, None, forward.__defaults__, forward.__closure__
    )
    return types.MethodType(swapped, module)
