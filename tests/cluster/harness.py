"""Runs kernfold's programs as processes on a pretended node of a cluster."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import pytest

DATA = Path(__file__).parents[1] / "data"

# The formula that client.cpp calls number 0.
FORMULA = ("Exp(-SqDist(x,y)*2)", "x=Vi(1)", "y=Vj(1)")

# The modules that one binary is loaded as.
IMAGES = 2

# The CUDA version that each driver branch supports.
CUDA_OF = {440: 10020, 470: 11040, 495: 11050, 525: 12000, 580: 13000}


def built(name: str) -> Path:
    folder = os.environ.get("KERNFOLD_BUILD_DIR")
    if not folder:
        pytest.fail("set KERNFOLD_BUILD_DIR to a build made with -DKERNFOLD_BUILD_TESTS=ON")
    return Path(folder).resolve() / name


@cache
def nvrtc(major: int) -> Path:
    """The NVRTC of this major version that pip has installed."""
    for folder in filter(None, sys.path):
        for path in sorted(Path(folder).glob(f"nvidia/cu*/lib/libnvrtc.so.{major}*")):
            return path.resolve()
    pytest.fail(f'NVRTC {major} is missing: pip install "kernfold[cu{major}]"')


def install_nvrtc(major: int, folder: Path) -> Path:
    """Makes that NVRTC appear in a folder, through links."""
    folder.mkdir(parents=True, exist_ok=True)
    library = nvrtc(major)
    (folder / library.name).symlink_to(library)
    return folder


@dataclass(frozen=True)
class Node:
    """A machine: its GPUs, its driver and its variables. By default it has NVRTC 11, 12 and 13."""

    home: Path
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def cache(self) -> Path:
        return Path(self.environment()["KERNFOLD_CACHE_DIR"])

    def having(self, **variables: object) -> Node:
        changed = {name: str(value) for name, value in variables.items()}
        return replace(self, variables=self.variables | changed)

    def with_gpus(self, *capabilities: int, driver: int = 580) -> Node:
        listed = ",".join(map(str, capabilities))
        return self.having(FAKE_CUDA_GPUS=listed, FAKE_CUDA_VERSION=CUDA_OF[driver])

    def with_nvrtc(self, *majors: int) -> Node:
        """Only these, whatever else this machine has."""
        paths = [str(nvrtc(major)) for major in majors] or [str(self.home / "no-nvrtc")]
        return self.having(KERNFOLD_NVRTC=":".join(paths))

    def without_driver(self) -> Node:
        # The loader stops at the first file of the right name, which hides a real driver too.
        folder = self.home / "no-driver"
        folder.mkdir(exist_ok=True)
        (folder / "libcuda.so.1").touch()
        return self.having(LD_LIBRARY_PATH=folder)

    def with_disk_fault(self, fault: str) -> Node:
        return self.having(LD_PRELOAD=built("tests/libdisk_faults.so"), DISK_FAULT=fault)

    def environment(self) -> dict[str, str]:
        venv = self.home / "venv"
        if not venv.exists():
            packages = venv / "lib/python3/site-packages/nvidia"
            install_nvrtc(11, packages / "cuda_nvrtc/lib")
            install_nvrtc(12, packages / "cuda_nvrtc/lib")
            install_nvrtc(13, packages / "cu13/lib")
        sanitizers = {name: value for name, value in os.environ.items() if "SAN_OPTIONS" in name}
        defaults = {
            "TSAN_OPTIONS": f"suppressions={Path(__file__).with_name('tsan.supp')}",
            "HOME": str(self.home),
            "PATH": "/usr/bin:/bin",
            "VIRTUAL_ENV": str(venv),
            "KERNFOLD_CACHE_DIR": str(self.home / "cache"),
            "LD_LIBRARY_PATH": str(built("tests/fake_driver")),
            "FAKE_CUDA_LOG": str(self.home / "driver.log"),
        }
        return defaults | sanitizers | self.variables

    def start(self, *command: object) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [str(word) for word in command],
            env=self.environment(),
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *command: object, status: int = 0) -> subprocess.CompletedProcess[str]:
        return finish(self.start(*command), status)

    def kernfold(self, *arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
        return self.run(built("kernfold"), *arguments, status=status)

    def json(self, *arguments: object, status: int = 0) -> Any:
        return json.loads(self.kernfold(*arguments, "--json", status=status).stdout)

    def client(self, *actions: str, status: int = 0) -> subprocess.CompletedProcess[str]:
        """Runs client.cpp, which uses the public API."""
        return self.run(built("tests/cluster_client"), *actions, status=status)

    def python(self, script: str, *arguments: object) -> str:
        """The output of a script, run by this Python with the same packages."""
        packages = self.having(PYTHONPATH=os.pathsep.join(filter(None, sys.path)))
        return packages.run(sys.executable, "-B", "-c", script, *arguments).stdout

    def entries(self) -> list[Any]:
        return list(self.json("cache", "list")["entries"])

    def driver_calls(self, name: str = "") -> list[str]:
        """The lines of the driver's log, or the rest of those for one function."""
        log = Path(self.environment()["FAKE_CUDA_LOG"])
        lines = [line.strip() for line in log.read_text().splitlines()] if log.exists() else []
        if not name:
            return lines
        return [line.partition(" ")[2] for line in lines if line.split()[0] == name]


def finish(process: subprocess.Popen[str], status: int = 0) -> subprocess.CompletedProcess[str]:
    try:
        stdout, stderr = process.communicate(timeout=180)
    finally:
        process.kill()
    assert process.returncode == status, f"{process.args!r}\n{stdout}\n{stderr}"
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)


def kernels(run: subprocess.CompletedProcess[str]) -> list[str]:
    """What the client loaded, such as "sm_90 compiled" or "cpu cached"."""
    rows = [line.split() for line in run.stdout.splitlines() if line.startswith("kernel ")]
    return [f"{arch.partition('-')[0]} {origin}" for _, arch, origin in rows]


def warnings(run: subprocess.CompletedProcess[str]) -> list[str]:
    return run.stderr.split("kernfold: warning: ")[1:]
