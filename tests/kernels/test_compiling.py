import os
import subprocess
import sys

import pytest

CALLER = """
from relu_bt.kernels.jit import kernel_with
from callee import answer

@kernel_with(across_files=True)
def ask():
    return answer()

print(ask())
"""
CALLEE = "from relu_bt.kernels.jit import kernel\n@kernel\ndef answer():\n    return {}\n"


def run(folder, value, first="", **environment):
    for name, text in (("caller.py", first + CALLER), ("callee.py", CALLEE.format(value))):
        if not (folder / name).exists() or (folder / name).read_text() != text:
            (folder / name).write_text(text)  # an older numba goes by a file's time
    done = subprocess.run(
        [sys.executable, "-B", folder / "caller.py"],
        env=os.environ | {"NUMBA_CACHE_DIR": ""} | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return int(done.stdout), done.stderr.count("Compiling")


def test_the_cache_serves_until_a_callee_changes(tmp_path):
    assert [run(tmp_path, value) for value in (1, 1, 22)] == [(1, 1), (1, 0), (22, 1)]


@pytest.mark.parametrize(
    "change",
    [
        "del Dispatcher.enable_caching",
        "del Cache.load_overload, Cache.__base__.load_overload, Cache.save_overload",
    ],
)
def test_a_numba_with_another_cache_only_compiles_more_often(tmp_path, change):
    newer = "from numba.core.caching import Cache\nfrom numba.core.dispatcher import Dispatcher\n"
    assert [run(tmp_path, value, newer + change) for value in (1, 22)] == [(1, 1), (22, 1)]


def test_nothing_is_compiled_when_numba_is_disabled(tmp_path):
    assert run(tmp_path, 1, NUMBA_DISABLE_JIT="1") == (1, 0)


def test_no_writable_cache_folder_is_needed(tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.write_text("A file, so that no folder can be made here or below.")
    assert run(tmp_path, 1, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (1, 1)
