"""No state of the disk stops a kernel."""

import ctypes
import importlib
import os
import re
import shutil
import subprocess
from contextlib import ExitStack, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

import tilebook as tb
from tests.process.work import SMALL, check, in_child, output, started
from tests.support import THOROUGH
from tilebook.core import building

ONLY = None if THOROUGH else ["reorder"]
LOGGED = {"NUMBA_DEBUG_CACHE": 1, "TILEBOOK_NUM_THREADS": 1}


def use(backend):
    check(backend, SMALL, only=ONLY)
    print(tb.__file__)


def read_only(*folders):
    """A command to run under. Root ignores permissions, so it needs a mount."""
    mounts = "".join(f"mount --bind -o ro '{x}' '{x}' && " for x in folders)
    under = ["unshare", "-rm", "sh", "-c", mounts + 'exec "$@"', "sh"]
    probe = ["test", "!", "-w", str(folders[0])]
    if not shutil.which("unshare") or subprocess.run([*under, *probe]).returncode:
        pytest.skip("this system lets no user mount a folder read-only")
    return under


def test_processes_share_a_cold_cache_and_mend_a_damaged_one(tmp_path):
    cache = {"NUMBA_CACHE_DIR": tmp_path, **LOGGED}
    with ExitStack() as stack:
        count = 4 if THOROUGH else 2
        children = [started(use, "numba", **cache) for _ in range(count)]
        for child in [*map(stack.enter_context, children)]:
            output(child)
    first, second, *_ = sorted(tmp_path.rglob("*.nbi"), reverse=True)
    for path in (first, second.with_suffix(".1.nbc")):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert in_child(use, "numba", **cache).count("data saved") == 2
    if THOROUGH:
        assert "data saved" not in in_child(use, "numba", **cache)


def test_code_with_a_hole_in_it_is_compiled_again(tmp_path):
    """Such a file has its old length, and still unpickles."""
    cache = {"NUMBA_CACHE_DIR": tmp_path, **LOGGED}
    in_child(double_three, **cache)
    (path,) = tmp_path.rglob("*.nbc")
    data = bytearray(path.read_bytes())
    code = re.search(rb"\x7fELF|\xcf\xfa\xed\xfe", data).start() + 64  # past its header
    data[code : code + 256] = bytes(256)
    path.write_bytes(data)
    assert "data saved" in in_child(double_three, **cache)


def _double(words):
    words[0] *= 2


def double_three():
    from tilebook.backends.numba import jit

    number = ctypes.c_int64(3)
    jit.compiled(_double, jit.WORDS).ctypes(ctypes.byref(number))
    assert number.value == 6


def test_llvmlite_still_has_the_lock_that_a_fork_waits_for():
    from llvmlite.binding import ffi

    importlib.import_module("tilebook.backends.numba.jit")
    assert ffi.lib._lock._lock in building._FREE_AT_FORK


def test_the_back_end_loads_without_that_lock():
    in_child(rename_the_lock)


def rename_the_lock():
    from llvmlite.binding import ffi

    importlib.import_module("numba")
    ffi.lib._lock = nullcontext()
    importlib.import_module("tilebook.backends.numba.jit")


def test_a_read_only_install_keeps_kernels_in_the_users_cache(tmp_path):
    package = Path(tb.__file__).parent
    unset = {"NUMBA_CACHE_DIR": None, "XDG_CACHE_HOME": tmp_path, **LOGGED}
    log = in_child(use, "numba", under=read_only(package), **unset)
    assert str(package) in log
    assert log.count("data saved") == len([*tmp_path.glob("numba/*/*.nbc")]) > 0


def fill_the_disk():
    from numba.core.caching import IndexDataCacheFile

    def full(*arguments):
        raise OSError(28, "No space left on device")

    IndexDataCacheFile._open_for_write = full
    use("numba")


@pytest.mark.skipif(not THOROUGH, reason="compiles every kernel, twice")
def test_with_nowhere_to_keep_kernels(tmp_path):
    under = read_only(Path(tb.__file__).parent, tmp_path)
    in_child(use, "numba", under=under, NUMBA_CACHE_DIR=None, XDG_CACHE_HOME=tmp_path)
    in_child(fill_the_disk, NUMBA_CACHE_DIR=tmp_path)


@pytest.mark.usefixtures("opencl")
def test_opencl_with_a_damaged_database(tmp_path):
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    warm = os.environ.get("POCL_CACHE_DIR") or cache / "pocl" / "kcache"
    in_child(damage_the_database, XDG_CACHE_HOME=tmp_path, POCL_CACHE_DIR=warm)


@pytest.mark.usefixtures("opencl")
def test_no_result_is_read_after_a_kernel_has_failed(monkeypatch):
    from tilebook.backends.opencl.backlog import backlog

    failed = SimpleNamespace(command_execution_status=-5)
    monkeypatch.setattr(backlog, "launches", {0: failed})
    for _ in range(2):
        with pytest.raises(RuntimeError, match="kernel failed with status -5"):
            use("opencl")


def damage_the_database():
    from pyopencl.invoker import invoker_cache

    Path(invoker_cache.filename).write_bytes(b"not a database" * 100)
    use("opencl")


@pytest.mark.skipif(not THOROUGH, reason="compiles every kernel, twice")
@pytest.mark.usefixtures("opencl")
def test_opencl_with_a_cold_a_damaged_and_a_read_only_cache(tmp_path):
    home = tmp_path / "home"
    cache = {"XDG_CACHE_HOME": home, "POCL_CACHE_DIR": tmp_path / "pocl"}
    with started(use, "opencl", **cache) as one, started(use, "opencl", **cache) as two:
        output(one), output(two)
    (database,) = home.rglob("*.sqlite")
    database.write_bytes(database.read_bytes()[:1000])
    in_child(use, "opencl", **cache)
    database.unlink()
    in_child(use, "opencl", under=read_only(Path(tb.__file__).parent, home), **cache)
    if libraries := [*tmp_path.rglob("*.so")]:  # the driver is PoCL
        for library in libraries:
            library.write_bytes(library.read_bytes()[:300])
        in_child(refused, "kernel failed.*delete the driver's cache", **cache)
        nowhere = {"under": read_only(home), "POCL_CACHE_DIR": home / "pocl"}
        in_child(refused, "cannot write to POCL_CACHE_DIR", **nowhere)


def refused(message):
    with pytest.raises(RuntimeError, match=message):
        use("opencl")
