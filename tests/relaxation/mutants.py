"""`python -m tests.relaxation.mutants`: does test_soundness.py notice each fault put in the engine?

Each mutant is a copy of the package that compiles afresh, so this takes some minutes.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]

# name: (file, text, replacement)
MUTANTS = {
    "no noise symbols": ("forward", "= slots[w.NOISE, slot], j", "= 0.0, j"),
    "no noise in products": ("lines", "reach * (1 + 8 * UNIT)", "0.0"),
    "no noise beside ReLU's polynomials": ("expansion", "kinks[row, last] + 64 * UNIT", "0.0"),
    "no noise beside the curves' polynomials": ("expansion", "error * 1.001", "0.0"),
    "no rounding allowance in sums": ("rounding", "(count + 8) * (1.0625 * UNIT)", "0.0"),
    "no rounding allowance in affine maps": ("affine", "gamma(2 * fan_in + 8)", "0.0"),
    "no allowance for underflow": ("rounding", "TINY = sys.float_info.min", "TINY = 0.0"),
    "no allowance for library functions": ("curves", "y if exact else below", "y if 1 else below"),
    "no error terms in the backward pass": ("backward", "(noise + rounding)", "noise"),
    "boxes cut too far": ("cutting", "1 - excess / abs(rise)", "1 - excess / abs(4 * rise)"),
}


def is_caught(file, text, replacement):
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "copy"
        for part in ("relu_bt", "tests/relaxation"):
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        path = copy / "relu_bt" / "relaxation" / f"{file}.py"
        source = path.read_text()
        assert source.count(text) == 1, f"{file}.py no longer has {text!r} once"
        path.write_text(source.replace(text, replacement))
        command = [sys.executable, "-m", "pytest", "-x", "tests/relaxation/test_soundness.py"]
        done = subprocess.run(command, cwd=copy, capture_output=True, text=True)
        return done.returncode == 1 and "AssertionError" in done.stdout


if __name__ == "__main__":
    survivors = 0
    for name in sys.argv[1:] or MUTANTS:
        caught = is_caught(*MUTANTS[name])
        survivors += not caught
        print(f"{'caught' if caught else 'SURVIVED':9}{name}", flush=True)
    sys.exit(survivors)
