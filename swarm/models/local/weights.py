"""A model's weights, quantized once and kept on disk in mistralrs's UQFF format."""

import hashlib
import json
import shutil
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...errors import logger

QUANTIZATION = "Q4K"  # With F32 activations, the fastest choice on a CPU.
_CHECKSUMS = "checksums.json"

Start = Callable[..., Any]
"""Makes a runner from `quantization`, `write_uqff` and `from_uqff`."""


class CachedWeights:
    """`root` has a folder for each model, and that has one for the version that was last quantized."""

    def __init__(self, root: Path, name: str, source: Path) -> None:
        self._model_folder = root / f"{Path(name).name}-{_digest(name)}"
        self._folder = self._model_folder / _digest(_made_from(source))

    def load(self, start: Start) -> Any:
        """A runner on the cached weights, which are made first if need be."""
        from filelock import FileLock

        with suppress(Exception):  # Without the lock, which a read-only folder could not give.
            return self._read(start)
        self._model_folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self._model_folder}.lock"):
            with suppress(Exception):  # Another process may have made them while we waited.
                return self._read(start)
            try:
                self._write(start)
                return self._read(start)
            except BaseException:  # Whatever was written may have filled the disk.
                shutil.rmtree(self._model_folder, ignore_errors=True)
                raise

    def _read(self, start: Start) -> Any:
        # mistralrs would load damaged numbers without a word.
        if json.loads((self._folder / _CHECKSUMS).read_bytes()) != self._checksums():
            raise ValueError(f"the files in {self._folder} are damaged")
        return start(from_uqff=[str(shard) for shard in sorted(self._folder.glob("*.uqff"))])

    def _write(self, start: Start) -> None:
        logger.info("Quantizing the local model into %s. Later starts are quicker.", self._folder)
        shutil.rmtree(self._model_folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        start(quantization=QUANTIZATION, write_uqff=str(self._folder / "weights.uqff"))
        checksums = self._folder / _CHECKSUMS
        checksums.write_text(json.dumps(self._checksums()), "utf-8")  # Last, so it vouches for whole files.
        # mistralrs ignores the umask, and an image may run as another user.
        for file in self._folder.iterdir():
            shutil.copymode(checksums, file)

    def _checksums(self) -> dict[str, int]:
        return {file.name: _checksum(file) for file in self._folder.iterdir() if file.name != _CHECKSUMS}


def _made_from(source: Path) -> list[Any]:
    """All that decides what quantizing gives. To read the weights themselves would take seconds."""
    files = {
        file.name: file.stat() for file in sorted([*source.glob("*.safetensors"), *source.glob("*.json")])
    }
    stamps = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in files.items()]
    return [version("mistralrs"), QUANTIZATION, str(source.resolve()), stamps]


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, 1 << 20), b""):
            checksum = zlib.crc32(block, checksum)
    return checksum
