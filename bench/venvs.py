"""Each peer and tool lives in a virtual environment of its own, pinned by a file in `requirements/`."""

import hashlib
import subprocess
import sys
from pathlib import Path

import platformdirs

REQUIREMENTS = Path(__file__).with_name("requirements")


def installed(name: str) -> Path:
    """The `bin` folder of the environment, built on first use and whenever its pins change."""
    pins = REQUIREMENTS / f"{name}.txt"
    digest = hashlib.sha256(pins.read_bytes() + sys.version.encode()).hexdigest()[:12]
    home = platformdirs.user_cache_path("advisor-gate") / "bench" / f"{name}-{digest}"
    if not (home / "complete").exists():
        print(f"Installing {name} in {home}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        pip: list[str | Path] = [home / "bin/pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "--requirement", pins], check=True, stdout=sys.stderr)
        (home / "complete").touch()
    return home / "bin"


def version(bin_folder: Path, distribution: str) -> str:
    script = "import importlib.metadata, sys; print(importlib.metadata.version(sys.argv[1]))"
    return subprocess.check_output([bin_folder / "python", "-c", script, distribution], text=True).strip()
