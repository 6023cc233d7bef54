"""A run's models. Each is identified from its files and loaded only to compute something, one at a time."""

import gc
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from steerproof.engine import checkpoint, hardware
from steerproof.engine.startup import import_engine
from steerproof.errors import NotStored, RunStopped, stopping
from steerproof.formats import Trait
from steerproof.lab.checkpoints import BuiltCheckpoint, SavedCheckpoint
from steerproof.lab.cost import Cost
from steerproof.lab.events import Counted, Emit, Identified, Note, Progress, Waiting
from steerproof.lab.profile import PLANTED, ModelSettings, Profile
from steerproof.lab.tables import Tables
from steerproof.store import Store, key_of

if TYPE_CHECKING:
    from steerproof.engine.model import Model


@dataclass(frozen=True)
class Identity:
    name: str
    revision: str
    fingerprint: str
    dtype: str
    depth: int
    width: int


@cache
def versions() -> dict[str, str]:
    return {name: version(name) for name in ("steerproof", "torch", "transformers", "numpy", "scipy", "pytest")}


def _where() -> str:
    return f"{hardware.processor()}, with torch {versions()['torch']} and transformers {versions()['transformers']}"


@dataclass
class Models:
    """A model is named as in `model.name`. None is the model under study."""

    profile: Profile
    traits: Sequence[Trait]
    home: Path
    store: Store
    emit: Emit
    stored_only: bool = False
    downloads: bool = True
    before_loading: Callable[[], None] = lambda: None

    _identities: dict[str | None, Identity] = field(default_factory=dict)
    _checkpoints: dict[str | None, SavedCheckpoint | BuiltCheckpoint] = field(default_factory=dict)
    _held: "Model | None" = None
    # A model that the user still holds is used again, and so whatever they do to it is seen.
    _alive: "weakref.WeakValueDictionary[str, Model]" = field(default_factory=weakref.WeakValueDictionary)

    def identity(self, name: str | None = None) -> Identity:
        if name not in self._identities:
            self._identities[name] = identity = self._find(name)
            if name is None:
                checked = self.store.table("latest").get(key_of("preflight", identity.fingerprint, identity.dtype))
                self._announce(checked["checks"] if checked else [])
                if checked and self.stored_only and checked["where"] != _where():
                    where = checked["where"]
                    self.emit(Note(f"No model was loaded here. The stored results' model last ran on {where}."))
        return self._identities[name]

    def tables(self, name: str | None = None) -> Tables:
        return Tables(self.store, self.identity(name).fingerprint, self.identity(name).dtype)

    def load(self, name: str | None = None) -> "Model":
        """The model, which has passed its preflight. Any other is let go first."""
        if self.stored_only:
            raise NotStored("--steer-stored loads no model, but this claim asks for it.")
        fingerprint = self.identity(name).fingerprint
        if (model := self._alive.get(fingerprint)) is None:
            self._held = None
            gc.collect()
            model = self._alive[fingerprint] = self._load(name)
        self._held = model
        return model

    def check_unchanged(self) -> None:
        """The store's keys describe a model's files, so its results must come from those alone."""
        for model in list(self._alive.values()):
            model.check_unchanged()

    def is_at_hand(self, name: str | None) -> bool:
        return self.stored_only or self._checkpoint(name).has_weights()

    def cost(self, name: str | None) -> Cost:
        with self._checkpoint(name).opened(weights=False) as folder:
            return Cost(*checkpoint.parameters(folder), self.identity(name).dtype)

    def cheap_rows(self, name: str | None, limit: int) -> int:
        """How many answers are worth generating at once, some before they are needed. A CPU pays for each."""
        cards = hardware.gpus()[: self.profile.model.gpus]
        rows = self.cost(name).cheap_rows(limit, cards) if cards else 0
        return min(rows, self.profile.model.batch or rows)

    def seconds_to_read(self, name: str | None, tokens: int) -> float:
        return self.cost(name).seconds(0, tokens)

    def _settings(self, name: str | None) -> ModelSettings:
        return self.profile.model.model_copy(update={"name": name, "revision": None} if name else {})

    def _checkpoint(self, name: str | None) -> SavedCheckpoint | BuiltCheckpoint:
        settings = self._settings(name)

        def before_download(folder: Path) -> None:
            # Neither a bad key nor a model that cannot run should wait for the download.
            self.before_loading()
            checkpoint.check_runnable(folder, settings.trust_remote_code)
            self.emit(Waiting(f"downloading {settings.name}"))

        if name not in self._checkpoints and settings.name == PLANTED:
            from steerproof.lab.planted import planted_files

            files = planted_files(settings.planted, self.traits, self.profile.studies())
            self._checkpoints[name] = BuiltCheckpoint(files)
        saved = SavedCheckpoint(
            settings.name, settings.revision, self.home, self.store, before_download, self.downloads
        )
        return self._checkpoints.setdefault(name, saved)

    def _find(self, name: str | None) -> Identity:
        settings, latest = self._settings(name), self.store.table("latest")
        key = key_of("model", settings.model_dump(include={"name", "revision", "dtype", "planted"}))
        with stopping(name is None):
            if not self.stored_only:
                with self._timed("finding and fingerprinting the model"):
                    identity = self._identify(name)
                latest.put({key: asdict(identity)})
                return identity
            if not (row := latest.get(key)):
                raise NotStored(f"--steer-stored: the store holds no run of {settings.name} in dtype {settings.dtype}.")
            self._check_fits(name, row["depth"])
            return Identity(**row)

    def _identify(self, name: str | None) -> Identity:
        settings, files = self._settings(name), self._checkpoint(name)
        with files.opened(weights=False) as folder:
            size = checkpoint.dimensions(folder)
        self._check_fits(name, size.depth)  # a mistake should not wait for the download
        with files.opened() as folder:
            revision = checkpoint.revision_of(folder)
            if self.downloads and not checkpoint.has_chat_template(folder):
                self.emit(Waiting(text := f"{settings.name} has no chat template, so its prompts are plain text."))
                self.emit(Note(text))
        dtype = hardware.best_dtype() if settings.dtype == "auto" else settings.dtype
        fingerprint = files.fingerprint()
        return Identity(settings.name, revision or fingerprint[:12], fingerprint, dtype, size.depth, size.width)

    def _check_fits(self, name: str | None, depth: int) -> None:
        for study in self.profile.studies() if name is None else ():
            study.check_fits(depth)

    def _load(self, name: str | None) -> "Model":
        identity, settings = self.identity(name), self._settings(name)
        self.before_loading()
        self.emit(Waiting(f"loading {settings.name} in {identity.dtype}, and checking the rig on it"))
        with self._timed("importing torch and transformers"):
            import_engine()
            from steerproof.engine.model import Model
            from steerproof.engine.preflight import preflight

        options = settings.model_dump(include={"gpus", "batch", "general", "trust_remote_code"})
        with stopping(name is None), self._timed("loading the model"), self._checkpoint(name).opened() as folder:
            model = Model.load(folder, identity.dtype, **options)
        self.emit(Counted({"model_loaded": 1}))
        if self._checkpoint(name).fingerprint() != identity.fingerprint:
            raise RunStopped(f"The files of {settings.name} changed during the run. Run the same command again.")
        with self._timed("preflight"):
            checks = preflight(model, self.profile.seed)
        key = key_of("preflight", identity.fingerprint, identity.dtype)
        self.store.table("latest").put({key: {"checks": checks, "where": _where()}})
        if name is None:
            self._announce(checks, model.path)
        return model

    @contextmanager
    def _timed(self, step: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.emit(Progress(step, total=0, seconds=time.monotonic() - began))

    def _announce(self, checks: list[str], engine: str | None = None) -> None:
        identity = self.identity()
        self.emit(Identified(identity.name, identity.revision, identity.fingerprint, identity.dtype, checks, engine))
