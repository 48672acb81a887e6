"""Whatever happens to the cache, every result is right. The client checks each one."""

from __future__ import annotations

import errno
import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from harness import IMAGES, Node, built, finish, kernels, warnings


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("mkdirat", errno.EROFS),
        ("write", errno.ENOSPC),
        ("fsync", errno.EDQUOT),
        ("close", errno.ENOSPC),
    ],
)
def test_a_folder_that_takes_nothing_costs_one_warning(node: Node, call: str, error: int) -> None:
    run = node.with_disk_fault(f"{call}={error}").client("cpu=0", "cpu=1", "gpu=0")
    assert run.stdout.startswith("right\nright\nno result\n")
    [warning] = warnings(run)
    assert f"{node.cache}: {os.strerror(error)}" in warning
    assert not [path for path in node.cache.rglob("*") if path.is_file()]


def test_a_disk_that_is_really_full_costs_one_warning(node: Node) -> None:
    node.cache.mkdir()
    mount = f"mount -t tmpfs -o size=4k,mode=700 none '{node.cache}'"
    if subprocess.run(["sh", "-c", 'unshare -rm sh -c "$0"', mount], check=False).returncode != 0:
        pytest.skip("needs to mount a small file system")
    script = f'{mount} && exec "$0" cpu=0 cpu=1'
    run = node.run("unshare", "-rm", "sh", "-c", script, built("tests/cluster_client"))
    assert run.stdout.startswith("right\nright\n")
    [warning] = warnings(run)
    assert "No space left on device" in warning


@pytest.mark.parametrize("fault", [f"linkat={errno.EPERM}", "linkat=lie"])
def test_hard_links_may_be_missing_or_misreported(node: Node, fault: str) -> None:
    assert node.with_disk_fault(fault).client("cpu=0").stderr == ""
    assert kernels(node.client("cpu=0")) == ["cpu cached"]
    assert not list(node.cache.rglob("*-part"))


@pytest.mark.parametrize("error", [errno.ESTALE, errno.EIO])
def test_an_entry_that_cannot_be_read_is_a_miss(node: Node, error: int) -> None:
    node.client("cpu=0")
    run = node.with_disk_fault(f"read={error}").client("cpu=0")
    assert run.stdout.startswith("right\n")
    assert (kernels(run), run.stderr) == (["cpu compiled"], "")


def test_a_killed_writer_leaves_no_entry_and_its_remains_are_swept(node: Node) -> None:
    node.with_disk_fault("write=kill").client("cpu=0", status=-signal.SIGKILL)
    [remains] = node.cache.rglob("*.kernfold-part")
    assert node.entries() == []
    assert kernels(node.client("cpu=0")) == ["cpu compiled"]
    assert node.json("cache", "clean")["temporary_files"] == 0
    os.utime(remains, (0, time.time() - 7200))
    assert node.json("cache", "clean")["temporary_files"] == 1
    assert not remains.exists()


def test_a_cut_cubin_never_reaches_the_driver(node: Node) -> None:
    node.client("gpu=0")
    [entry] = node.cache.rglob("*.kernfold")
    entry.write_bytes(entry.read_bytes()[:-500])
    assert kernels(node.client("gpu=0")) == ["sm_90 compiled"]
    assert kernels(node.client("gpu=0")) == ["sm_90 cached"]
    assert node.driver_calls("cuModuleLoadDataEx") == ["0 sm_90 13 on sm_90"] * 3 * IMAGES


def test_an_open_folder_is_not_used(node: Node) -> None:
    node.client("cpu=0")
    node.cache.chmod(0o777)
    run = node.client("cpu=0", "cpu=1")
    assert kernels(run) == ["cpu compiled"] * 2
    [warning] = warnings(run)
    assert f"any user can write to {node.cache}" in warning


def test_the_limit_on_files_holds_across_processes(node: Node) -> None:
    node = node.having(KERNFOLD_CACHE_MAX_FILES=2)
    for number in range(3):
        node.client(f"cpu={number}")
    assert kernels(node.client("cpu=2", "cpu=1", "cpu=0")) == [*["cpu cached"] * 2, "cpu compiled"]
    assert len(node.entries()) == 2


def damage_an_entry(node: Node, chance: random.Random) -> bool:
    """Cuts an entry or flips one of its bits, in place, under any reader."""
    with suppress(IndexError, ValueError, FileNotFoundError):
        with chance.choice(list(node.cache.glob("*/*.kernfold"))).open("r+b") as file:
            content = file.read()
            at = chance.randrange(len(content))
            file.seek(at)
            if chance.random() < 0.5:
                file.truncate()
            else:
                file.write(bytes([content[at] ^ 1 << chance.randrange(8)]))
        return True
    return False


def test_32_racing_processes_all_get_right_results(node: Node) -> None:
    chance = random.Random(0)
    formulas = [f"cpu={number}" for number in range(6)]
    faults = ["write=kill", "fsync=kill", "linkat=kill", f"write={errno.ENOSPC}", "linkat=lie"]
    node = node.having(KERNFOLD_CACHE_MAX_FILES=5)
    client = built("tests/cluster_client")

    def start(number: int) -> subprocess.Popen[str]:
        each = node.with_disk_fault(chance.choice(faults)) if number % 3 == 0 else node
        return each.start(client, *chance.sample(formulas, len(formulas)))

    running = [start(number) for number in range(32)]
    started, damaged, cleaned, killed = len(running), 0, 0, 0
    origins: list[str] = []
    cleaner = node.start(built("kernfold"), "cache", "clean")
    try:
        while running:
            time.sleep(0.02)
            damaged += damage_an_entry(node, chance) if chance.random() < 0.3 else 0
            if chance.random() < 0.03:
                chance.choice(running).kill()
            if cleaner.poll() is not None and chance.random() < 0.1:
                cleaned += "Removed 0 " not in finish(cleaner).stdout
                cleaner = node.start(built("kernfold"), "cache", "clean")
            for process in [process for process in running if process.poll() is not None]:
                running.remove(process)
                was_killed = process.returncode == -signal.SIGKILL
                run = finish(process, -signal.SIGKILL if was_killed else 0)
                results = [line for line in run.stdout.splitlines() if "kernel " not in line]
                assert results == ["right"] * (len(results) if was_killed else len(formulas))
                assert all("No space left" in warning for warning in warnings(run))
                killed += was_killed
                origins += kernels(run)
                # On a fast machine it takes more processes for every mishap to have happened.
                eventful = min(damaged, cleaned, killed, origins.count("cpu cached")) >= 3
                if started < 64 or (not eventful and started < 2000):
                    running.append(start(started))
                    started += 1
        finish(cleaner)
    finally:
        for process in [*running, cleaner]:
            process.kill()

    assert min(damaged, cleaned, killed, origins.count("cpu cached")) >= 3
    node.having(KERNFOLD_CACHE_MAX_FILES=100).client(*formulas)
    assert node.json("cache", "verify") == {"checked": 6, "faulty": [], "other_format": 0}
