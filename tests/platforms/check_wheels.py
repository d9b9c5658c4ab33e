"""`pip install` builds nothing on any platform that we name. This needs a package index."""

import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

LINUX, ARM_LINUX = "x86_64-manylinux_2_28", "aarch64-manylinux_2_28"
MAC, INTEL_MAC = "aarch64-apple-darwin", "x86_64-apple-darwin"
WINDOWS, ARM_WINDOWS = "x86_64-pc-windows-msvc", "aarch64-pc-windows-msvc"


def resolved(platform, python, *options):
    """The release of each package that an installer would choose."""
    command = [find_uv_bin(), "pip", "compile", "pyproject.toml", "--extra", "data", "--no-header"]
    command += ["--no-annotate", "--python-platform", platform, "--python-version", python, *options]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return dict(line.split("==") for line in done.stdout.splitlines())


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14"])
@pytest.mark.parametrize("platform", [LINUX, ARM_LINUX, MAC, INTEL_MAC, WINDOWS, ARM_WINDOWS])
def test_the_newest_allowed_releases_have_wheels(platform, python):
    wheels = resolved(platform, python, "--only-binary", ":all:")
    assert resolved(platform, python) == wheels  # pip takes the newest release, even if it must build it
    assert ("llvmlite" not in wheels) == ((platform, python) in [(INTEL_MAC, "3.14"), (ARM_WINDOWS, "3.11")])
    assert ("pygraphviz" not in wheels) == (platform == ARM_WINDOWS)
