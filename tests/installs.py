"""Runs the main job from the wheel, the sdist and git in clean environments. For `make dist`."""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXTRAS = """
import reshuffle as rs, importlib.resources
assert all((importlib.resources.files(rs) / name).is_file() for name in ("py.typed", "_core.pyi"))
calls = {"plot": rs.bootstrap([1, 2, 4]).plot, "models": lambda: rs.lm("y ~ x", None)}
for extra, call in calls.items():
    try:
        call()
        raise SystemExit(f"{extra} works without its extra")
    except ImportError as error:
        assert f"reshuffle[{extra}]" in str(error)
"""

if __name__ == "__main__":
    (wheel,), (sdist,) = (ROOT / "dist").glob("*.whl"), (ROOT / "dist").glob("*.tar.gz")
    for source in (wheel, sdist, f"git+{ROOT.as_uri()}"):
        with tempfile.TemporaryDirectory() as folder:
            venv.create(folder, with_pip=True)
            python = Path(folder, "Scripts" if sys.platform == "win32" else "bin", "python")
            for arguments in (
                ["-m", "pip", "install", "-q", source],
                ["-c", EXTRAS],
                [ROOT / "examples/demo.py"],
            ):
                printed = subprocess.check_output([python, *arguments], cwd=folder, text=True)
        assert "2.968513" in printed
        print(f"ok: {source}")
