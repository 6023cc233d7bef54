"""What this machine has, found without importing torch."""

import json
import os
import platform
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

DRIVERS = ("/dev/nvidiactl", "/dev/kfd")  # NVIDIA's and ROCm's
ASK_TORCH = """import json, torch
cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
print(json.dumps([(card.name, card.total_memory / 2**30, card.major) for card in cards]))"""
_own_cards: list[int] = []


@dataclass(frozen=True)
class Gpu:
    id: str  # as CUDA_VISIBLE_DEVICES takes it
    name: str
    gib: float
    has_bf16: bool = True


def gpus() -> list[Gpu]:
    """The cards that torch may use in this process, in CUDA's order."""
    cards = _visible_gpus(os.environ.get("CUDA_VISIBLE_DEVICES")) if _torch_backend() else []
    return [cards[index] for index in _own_cards] or cards


def take_cards(ids: Sequence[str]) -> None:
    """Give this process these of `gpus()` alone. Call it once, before any model is loaded."""
    if "torch" in sys.modules:  # CUDA reads its variable once, and may have done so already
        visible = [card.id for card in gpus()]
        _own_cards[:] = map(visible.index, ids)
        sys.modules["torch"].cuda.set_device(_own_cards[0])
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(ids)
        if "HIP_VISIBLE_DEVICES" in os.environ:
            os.environ["HIP_VISIBLE_DEVICES"] = ",".join(ids)


def own_cards() -> list[int]:
    """torch's numbers for the cards that were taken, where it can still see the others."""
    return list(_own_cards)


def unusable_gpu() -> str | None:
    """Why a card that is there will stay idle."""
    if _torch_backend() or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    if not (listed := _nvidia_smi()) and not Path(DRIVERS[0]).exists():
        return None
    return f"this torch is built for the CPU alone, and cannot use the {listed[0][2] if listed else 'GPU'}"


def best_dtype() -> str:
    """bf16 where the hardware computes in it. Elsewhere it is emulated, and slower than what the hardware has."""
    if cards := gpus():
        return "bfloat16" if all(card.has_bf16 for card in cards) else "float16"
    return "bfloat16" if re.search(r"\b(avx512_bf16|amx_bf16)\b", _cpuinfo()) else "float32"


def obstacle_to_triton() -> str | None:
    """Triton builds its launcher with the system's compiler when the first kernel runs."""
    if _torch_backend() == "hip":
        return "the fused kernels are written for NVIDIA's cards"
    if not find_spec("triton"):
        return "Triton is not installed"
    if not any(map(shutil.which, [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"])):
        return "Triton needs a C compiler, such as gcc"
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        return "Triton needs Python's headers, such as python3-dev"
    return None


def processor() -> str:
    """The kind of card, or else of CPU, that does the arithmetic."""
    if cards := gpus():
        return cards[0].name
    name = re.search(r"model name\s*: (.+)", _cpuinfo())
    return name[1] if name else platform.machine()


def describe() -> str:
    if cards := gpus():
        return f"{len(cards)} x {processor()}"
    return f"{processor()}, {os.cpu_count()} cores, {unusable_gpu() or 'no GPU'}"


def _visible_gpus(visible: str | None) -> list[Gpu]:
    if visible in ("", "-1"):
        return []
    listed = _nvidia_smi()
    if not listed or "MIG-" in (visible or "") or not all(_is_whole_card(*fields) for fields in listed):
        visible = os.environ.get("HIP_VISIBLE_DEVICES", visible)
        return _ask_torch(visible) if listed or any(Path(node).exists() for node in DRIVERS) else []
    cards = {
        uuid: Gpu(index, name, int(mib) / 1024, float(capability) >= 8)
        for index, uuid, name, mib, capability, _ in listed
    }
    if visible is None:
        return list(cards.values())
    found = []
    for wanted in map(str.strip, visible.split(",")):
        by_uuid = wanted.startswith("GPU-")
        matches = [card for uuid, card in cards.items() if (uuid.startswith(wanted) if by_uuid else wanted == card.id)]
        if not matches:  # CUDA too ignores everything from the first invalid entry on
            break
        found.append(replace(matches[0], id=wanted))
    return found


def _is_whole_card(index: str, uuid: str, name: str, mib: str, capability: str, mig: str) -> bool:
    """Under MIG, nvidia-smi gives the memory of the whole card, or none."""
    return mib.isdigit() and capability[:1].isdigit() and mig != "Enabled"


@cache
def _nvidia_smi() -> list[tuple[str, ...]]:
    if not shutil.which("nvidia-smi"):
        return []
    fields = "index,uuid,name,memory.total,compute_cap,mig.mode.current"
    query = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits"]
    listing = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    return re.findall(r"^(\d+), (\S+), (.+), (.+), (.+), (.+)$", listing, re.MULTILINE)


@cache
def _ask_torch(visible: str | None) -> list[Gpu]:
    """It takes seconds, but knows MIG and ROCm. In a process apart, since CUDA then fixes which cards it sees."""
    answer = subprocess.run([sys.executable, "-P", "-c", ASK_TORCH], capture_output=True, text=True, check=False)
    cards = json.loads(answer.stdout.splitlines()[-1]) if answer.returncode == 0 else []
    ids = visible.split(",") if visible else map(str, range(len(cards)))
    return [Gpu(id.strip(), name, gib, major >= 8) for id, (name, gib, major) in zip(ids, cards, strict=False)]


@cache
def _torch_backend() -> str | None:
    """What torch was built for besides the CPU, from the small file that its build writes."""
    spec = find_spec("torch")
    build = runpy.run_path(str(Path(spec.origin).with_name("version.py"))) if spec and spec.origin else {}
    return next((backend for backend in ("hip", "cuda") if build.get(backend)), None)


@cache
def _cpuinfo() -> str:
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""
