"""Running the command line, in this process or in one of its own."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest
from pexpect.fdpexpect import fdspawn

from pomdpcls._cli import main

ROOT = Path(__file__).resolve().parents[1]


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(name="run")
def run_fixture(tmp_path, monkeypatch, capsys):
    """Run a command in an empty folder, with a cache folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")

    def run(*arguments):
        # An empty setting keeps JAX from caching, for the rest of this process, in a folder that goes away.
        with mock.patch.dict(os.environ, JAX_COMPILATION_CACHE_DIR=""), pytest.raises(SystemExit) as ended:
            main([word for argument in arguments for word in _words(argument)])
        return Ran(ended.value.code, *capsys.readouterr())

    return run


def _words(argument):
    return argument.split() if isinstance(argument, str) else argument


def environment(**changes):
    return {**os.environ, "PYTHONPATH": str(ROOT), **{name: str(value) for name, value in changes.items()}}


@contextmanager
def python_on_terminal(*arguments, **changes):
    """Run Python on a real pseudo-terminal. pexpect.spawn would fork this process, which may hold JAX."""
    ours, its = os.openpty()
    launcher = "import os, sys; os.login_tty(0); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
    command = [sys.executable, "-c", launcher, *map(str, arguments)]
    process = subprocess.Popen(command, stdin=its, env=environment(**changes))
    os.close(its)
    with process, fdspawn(ours, encoding="utf-8", timeout=120) as terminal:
        terminal.process = process
        try:
            yield terminal
        finally:
            process.kill()


def python(*arguments, cwd=None, **changes):
    """Run Python in a process of its own, which must succeed."""
    command, env = [sys.executable, *map(str, arguments)], environment(**changes)
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=env, cwd=cwd, input="")
    assert done.returncode == 0, done.stderr
    return done


def interrupting(method):
    """Wrap a method so that Ctrl-C is pressed once, at its first call that has work to do."""
    pressed = []

    def interrupted(self, work, *more, **options):
        if not pressed and not (isinstance(work, int) and work == 0):
            pressed.append(True)
            signal.raise_signal(signal.SIGINT)
        return method(self, work, *more, **options)

    return interrupted
