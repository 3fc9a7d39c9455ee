"""What a long command uses of the machine: a device, processes, and the user's cache folder.

JAX's settings are made in the environment, so that worker processes share them and JAX is loaded only
by the methods that need it.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

import pomdpcls
from pomdpcls._cli.terminal import progress, remark

_KEPT_SECONDS = 14 * 24 * 3600  # after which the runs of a command that was never resumed are deleted


def prepare_jax(device: str | None) -> None:
    """Choose the device for this command, and keep compiled code for the next."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := _cache("jax")):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if device is None:
        return
    os.environ["POMDPCLS_DEVICE"] = name = device.strip().lower()
    if name.startswith("cpu"):
        os.environ["JAX_PLATFORMS"] = "cpu"
    if name not in ("auto", "cpu"):
        from pomdpcls._base.devices import choose_devices

        choose_devices(device)  # a device that is not there is reported before any work


@contextmanager
def running(title: str, jobs: int, scheduler: str | None, folder: Path | None) -> Iterator["pomdpcls.Runner"]:
    """Return a runner that shows its progress and keeps finished runs in `folder`."""
    try:
        with progress(title) as report:
            yield pomdpcls.Runner(jobs, scheduler, folder, lambda *runs: report("{}/{}".format(*runs), *runs))
    except KeyboardInterrupt:
        kept = " Finished runs are kept: give the same command again to go on."
        remark("Stopped." + kept * bool(folder))
        raise


@contextmanager
def kept_runs(*identity: Any) -> Iterator[Path | None]:
    """Return the cache folder for one command's runs, if there can be one. Success empties it."""
    home = _cache("runs")
    if home is None:
        yield None
        return
    for old in home.iterdir():
        with suppress(OSError):
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(old)
    folder = home / hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]
    yield folder
    # The folder itself stays, since the same command may be running in another window.
    for file in folder.glob("*.json"):
        file.unlink(missing_ok=True)


def _cache(name: str) -> Path | None:
    folder = platformdirs.user_cache_path("pomdpcls") / name
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder if os.path.isdir(folder) and os.access(folder, os.W_OK) else None
