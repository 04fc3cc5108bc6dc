"""Installed as a user would, outside the checkout and with no extras, the demo runs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def run(*command, cwd):
    env = os.environ | {"PIP_CONSTRAINT": str(ROOT / "requirements.lock")}
    return subprocess.run(command, cwd=cwd, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def wheel(folder):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs(source, tmp_path):
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    run("venv/bin/pip", "install", "--quiet", "--no-compile", source(tmp_path), cwd=tmp_path)

    shown = run("venv/bin/advisor-gate", "demo", cwd=tmp_path)

    assert shown.index("REDO") < shown.index("APPROVE") < shown.index("[advisor_approve]")

    operator = subprocess.run(
        ["venv/bin/advisor-operator", "crd"], cwd=tmp_path, capture_output=True, text=True
    )
    assert operator.returncode == 1 and "[operator]" in operator.stderr
