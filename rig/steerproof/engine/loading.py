"""From a name or a folder to transformers' model and tokenizer, on the right devices, with no code from the hub."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import copy
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
    PreTrainedTokenizerFast,
)
from transformers.integrations import hub_kernels

from steerproof.engine import adapters, checkpoint, families, hardware, quantised
from steerproof.engine.chat import round_trip_fault
from steerproof.engine.compiling import start_compiler
from steerproof.errors import InputError

DTYPES = {"bfloat16": torch.bfloat16, "float16": torch.float16, "float32": torch.float32}
LARGEST_BESIDE_IDLE_CARD = 3e9  # parameters; with more, a run on the CPU is a mistake


def load(name: str, dtype: str, revision: str | None, gpus: int, trust_remote_code: bool) -> tuple[Any, Any]:
    if dtype != "auto" and dtype not in DTYPES:
        raise InputError(f"Unknown dtype {dtype!r}. Use one of: auto, {', '.join(DTYPES)}.")
    where = placement(gpus)
    config = runnable_config(checkpoint.locate(name, revision, weights=False), trust_remote_code)
    folder = checkpoint.locate(name, revision)
    if gpus == 1 and _cards() and not hardware.obstacle_to_triton():
        start_compiler()
    try:
        with _explained(name), _base_alone(folder) as base:
            tokenizer = load_tokenizer(folder, config, trust_remote_code)
            model = from_pretrained(
                _auto_class(config),
                base,
                config=config,
                dtype=DTYPES[hardware.best_dtype() if dtype == "auto" else dtype],
                trust_remote_code=trust_remote_code,
                **where,
            )
            if checkpoint.adapter_config(folder):
                adapters.attach(model, folder)
    except torch.OutOfMemoryError as error:
        raise InputError(f"{name} does not fit on {gpus} GPU(s). Raise model.gpus, or use a smaller model.") from error
    return model, tokenizer


def from_pretrained(auto_class: Any, folder: Path, **options: Any) -> Any:
    """The one way to load any model's weights: safetensors alone, all of them, and no kernels from the hub."""
    # None is transformers' default. Left out, config.json could name a repository to fetch either from.
    own = {"attn_implementation": None, "experts_implementation": None, "trust_remote_code": False}
    with _explained(folder), _no_hub_kernels():
        model, report = auto_class.from_pretrained(
            folder, use_safetensors=True, use_kernels=False, output_loading_info=True, **own | options
        )
    quantised.refuse_dropped(folder, report["unexpected_keys"], dict(model.named_parameters()))
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with random numbers
        raise InputError(f"The checkpoint {folder} lacks {len(missing)} of the model's weights, such as {missing[0]}.")
    return model


def runnable_config(folder: Path, trust_remote_code: bool) -> Any:
    """The configuration to load with. Raises for whatever can be refused without the weights."""
    base = checkpoint.base_of(folder)
    if checkpoint.adapter_config(folder):
        adapters.check_settings(folder)
    with _explained(folder), _no_hub_kernels():
        config = AutoConfig.from_pretrained(base, trust_remote_code=trust_remote_code)
        families.check_generates(config)
        auto_class = _auto_class(config)
        quantised.prepare(config, base, placement(1).get("device_map"))
        if not checkpoint.has_weights(folder):  # a model with no weights costs little, and spares a download
            with torch.device("meta"):
                options = {"trust_remote_code": trust_remote_code, "attn_implementation": None}
                families.blocks_of(auto_class.from_config(copy(config), experts_implementation=None, **options))
    if not torch.cuda.is_available():
        _check_cpu_is_meant(folder)
    return config


def load_tokenizer(folder: Path, config: Any, trust_remote_code: bool) -> Any:
    source = checkpoint.tokenizer_folder(folder)
    named = copy(config)
    if found := re.fullmatch(r"models--(.+)--(.+)", checkpoint.base_of(folder).parent.parent.name):
        named._name_or_path = "/".join(found.groups())  # by which transformers corrects some models' tokenizers
    # mistral-common's tokenizer, which is taken wherever that is installed, has no template to read.
    tokenizer = AutoTokenizer.from_pretrained(
        source, config=named, trust_remote_code=trust_remote_code, mistral_format=False
    )
    if round_trip_fault(tokenizer) and (source / "tokenizer.json").is_file():
        tokenizer = PreTrainedTokenizerFast.from_pretrained(source)  # the file's own rules, not a class's
    if (own := folder / "chat_template.jinja").is_file() and source != folder:
        tokenizer.chat_template = own.read_text(encoding="utf-8")
    if not tokenizer.chat_template:
        tokenizer.chat_template = checkpoint.spare_chat_template(folder)
    return tokenizer


def device() -> torch.device:
    """This process's first card, or else the CPU."""
    return torch.device("cuda", _cards()[0]) if _cards() else torch.device("cpu")


def placement(gpus: int) -> dict[str, Any]:
    """from_pretrained's arguments for spreading the blocks over this process's first `gpus` cards."""
    cards = _cards()
    if not 1 <= gpus <= (most := max(1, len(cards))):
        raise InputError(f"model.gpus is {gpus}, but {len(cards)} GPU(s) are visible. Set it from 1 to {most}.")
    if gpus == 1:
        return {"device_map": f"cuda:{cards[0]}"} if cards else {}
    memory = {card: torch.cuda.get_device_properties(card).total_memory for card in cards[:gpus]}
    return {"device_map": "balanced", "max_memory": memory}


def _cards() -> list[int]:
    return hardware.own_cards() or list(range(torch.cuda.device_count()))


def _auto_class(config: Any) -> Any:
    """A multimodal wrapper that has no class for text alone, as Mistral's, is loaded whole and given only text."""
    for auto_class in (AutoModelForCausalLM, AutoModelForImageTextToText):
        if type(config) in auto_class._model_mapping or auto_class.__name__ in getattr(config, "auto_map", ()):
            return auto_class
    raise InputError(f"The architecture {config.model_type!r} is not supported: transformers cannot generate from it.")


def _check_cpu_is_meant(folder: Path) -> None:
    if hardware.gpus():
        raise InputError(
            f"torch {torch.__version__} cannot use the {hardware.processor()}. Install a build that suits the "
            "driver, or set CUDA_VISIBLE_DEVICES to nothing to run on the CPU."
        )
    if (why := hardware.unusable_gpu()) and checkpoint.parameters(folder)[0] > LARGEST_BESIDE_IDLE_CARD:
        raise InputError(
            f"{folder} would run on the CPU: {why}. If that is meant, set CUDA_VISIBLE_DEVICES to nothing."
        )


@contextmanager
def _no_hub_kernels() -> Iterator[None]:
    """Some families, and bitsandbytes, fetch a kernel whatever `use_kernels` says, and do without if that fails."""
    refusal = FileNotFoundError("steerproof runs no code from the hub")
    with (
        patch.dict(os.environ, USE_HUB_KERNELS="NO"),
        patch.object(hub_kernels, "get_kernel_hub", side_effect=refusal, create=True),
        patch("kernels.get_kernel", side_effect=refusal) if find_spec("kernels") else nullcontext(),
    ):
        yield


@contextmanager
def _base_alone(folder: Path) -> Iterator[Path]:
    """The base model's files with no adapter beside them, which transformers would load only if peft is installed."""
    base = checkpoint.base_of(folder)
    if not checkpoint.adapter_config(base):
        yield base
        return
    with tempfile.TemporaryDirectory() as links:
        for path in base.iterdir():
            if not path.name.startswith("adapter_"):
                Path(links, path.name).symlink_to(path.resolve())
        yield Path(links)


@contextmanager
def _explained(name: str | Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise InputError(f"Cannot load the model {name}: {error}") from error
