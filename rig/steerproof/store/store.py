"""The store's folder: its tables, and the locks through which workers share work."""

import hashlib
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path

from filelock import FileLock, Timeout

from steerproof.errors import InputError
from steerproof.store.files import writing
from steerproof.store.keys import key_of
from steerproof.store.shard import Index
from steerproof.store.table import Table

FORMAT = 1
POLL_SECONDS = 0.05
SLOW_TO_HASH = 2**30  # bytes
USES = "uses"  # the kind of table, one a run, that lists the prunable shards which the run read or wrote
RUNNING, PRUNING = "running-", "pruning"  # locks


class Store:
    """With `dry`, it reads the folder but keeps whatever is added in memory."""

    def __init__(self, root: Path, *, dry: bool = False, on_note: Callable[[str], None] = warnings.warn) -> None:
        self.folder = root / f"v{FORMAT}"
        self.dry = dry
        self._on_note = on_note
        self._tables: dict[Path, Table] = {}
        self._guard = threading.Lock()
        self._used: dict[str, int] = {}  # when each shard was written, by its path in the folder
        self._record: Table | None = None
        self._running: FileLock | None = None
        if any(int(path.name[1:]) > FORMAT for path in root.glob("v[0-9]")):
            raise InputError(f"The store {root} was written by a newer steerproof. Upgrade, or use another store.")

    def table(self, kind: str, *group: object, prunable: bool = False) -> Table:
        """The rows of one kind that have `group` in common, such as one model's answers.

        `prunable` says that they can be computed again at no charge, so they may go once no kept run uses them.
        """
        folder = self.folder / kind / key_of(*group)
        with self._guard:
            if folder not in self._tables:
                self._tables[folder] = Table(folder, dry=self.dry, on_note=self._on_note, on_use=self._note_use)
            self._tables[folder].prunable |= prunable
            return self._tables[folder]

    def record_use(self, run_id: str) -> None:
        """Note under this run each prunable shard that is read or written, as it happens, so that a kill loses none.

        Nothing is pruned until `close`.
        """
        if self.dry or self._running:
            return
        path = self.folder / "locks" / f"{RUNNING}{uuid.uuid4().hex}"
        with writing(path), self.lock(PRUNING):
            self._running = FileLock(path, thread_local=False)
            self._running.acquire()
        self._record = self.table(USES, run_id)
        self._record.append("run", {"id": run_id})
        for shard, written in list(self._used.items()):
            self._record.append(shard, {"written": written})

    def close(self) -> None:
        if self._running:
            with self.lock(PRUNING):
                self._running.release()
                Path(self._running.lock_file).unlink(missing_ok=True)
            self._running = None

    def _note_use(self, path: Path, index: Index) -> None:
        shard = path.relative_to(self.folder).as_posix()
        if index.prunable and shard not in self._used:
            self._used[shard] = index.written
            if self._record:
                self._record.append(shard, {"written": index.written})

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """Yields whether the lock was had. The system frees it if its holder dies."""
        if self.dry:
            yield True
            return
        path = self.folder / "locks" / name
        lock = FileLock(path)
        with writing(path), suppress(Timeout):
            lock.acquire(blocking=wait)
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def is_held(self, pattern: str) -> bool:
        """Whether anyone holds a lock whose name matches."""
        for path in (self.folder / "locks").glob(pattern):
            with self.lock(path.name, wait=False) as free:
                if not free:
                    return True
        return False

    def share(
        self, table: Table, shards: Sequence[Sequence[str]], compute: Callable[[list[str]], None], *, wait: bool = True
    ) -> None:
        """Call `compute` with the missing keys of each shard that no other process is on, then wait for the rest."""
        while shards:
            taken = []
            for keys in shards:
                with self.lock(key_of(table.folder.name, *keys), wait=False) as ours:
                    if not ours:
                        taken.append(keys)
                    elif missing := table.missing(keys):
                        compute(missing)
            shards = taken if wait else []
            if shards:
                time.sleep(POLL_SECONDS)

    def fingerprint(self, paths: Sequence[Path], meanwhile: Callable[[], None] | None = None) -> str:
        """A key for the names and bytes of these files. Each is read again only when its inode or times change.

        `meanwhile` is called while they are read, if that takes long enough for other work to fit in.
        """
        digests = self.table("digests")
        stats = [path.stat() for path in paths]
        stamps = [
            key_of(str(path.resolve()), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            for path, stat in zip(paths, stats, strict=True)
        ]
        by_stamp = dict(zip(stamps, paths, strict=True))
        sizes = {stamp: stat.st_size for stamp, stat in zip(stamps, stats, strict=True)}

        def digest(stamp: str) -> dict[str, str]:
            # In one call: hashlib.file_digest makes many, and each waits for the interpreter while `meanwhile` runs.
            with (
                by_stamp[stamp].open("rb") as file,
                mmap(file.fileno(), 0, access=ACCESS_READ) if sizes[stamp] else nullcontext(b"") as content,
            ):
                return {"sha256": hashlib.sha256(content).hexdigest()}

        def digest_all(missing: list[str]) -> None:
            with ThreadPoolExecutor() as pool:
                found = pool.map(digest, missing)
                if meanwhile and sum(sizes[stamp] for stamp in missing) > SLOW_TO_HASH:
                    meanwhile()
                digests.put(dict(zip(missing, found, strict=True)))

        if digests.missing(stamps):
            self.share(digests, [list(by_stamp)], digest_all)
        return key_of(*sorted((path.name, digests[stamp]["sha256"]) for path, stamp in zip(paths, stamps, strict=True)))
