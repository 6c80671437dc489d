"""numba's cache, under the faults that it meets in the field."""

import subprocess
import sys

import pytest

SOURCE = "from relu_bt.kernels.jit import kernel\n@kernel\ndef scaled(x):\n    return {} * x\n"
FULL_DISK = """
from numba.core.caching import IndexDataCacheFile
def fail(*_): raise OSError(28, "No space left on device")
IndexDataCacheFile._save_data = fail
"""


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "loops.py").write_text(SOURCE.format(2))


def test_a_full_disk_neither_stops_a_run_nor_revives_old_code(python, tmp_path):
    call = "import loops; print(loops.scaled(1))"
    assert python(call) == "2\n"
    (tmp_path / "loops.py").write_text(SOURCE.format(30))
    assert python(FULL_DISK + call) == "30\n"
    assert python(call) == "30\n"


def test_two_processes_on_a_cold_cache_never_get_each_others_code(python, tmp_path):
    calls = [f"import loops; assert loops.scaled({x}) == {2 * x}" for x in (3, 0.25)]
    running = [subprocess.Popen([sys.executable, "-c", call]) for call in calls]
    assert [process.wait() for process in running] == [0, 0]
    # The worst end of their race: both took the same name for their code.
    first, *others = tmp_path.glob("cache/*/*.nbc")
    for other in others:
        other.write_bytes(first.read_bytes())
    python("; ".join(calls))


def test_a_cached_kernel_loads_without_the_compiler_which_still_serves_later(python):
    start = "import loops, numpy, sys; print(loops.scaled(numpy.ones(2)).sum()); "
    python(start)
    later = "print('numba.np.arraymath' in sys.modules, loops.scaled(3))"
    assert python(start + later) == "4.0\nFalse 6\n"
