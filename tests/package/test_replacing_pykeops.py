import os
import subprocess
import sys

import pytest

KERNFOLD = [sys.executable, "-m", "kernfold"]
PROGRAM = """
import sys, numpy as np, keopscore, pykeops
from pykeops.numpy import Vi
assert "torch" not in sys.modules
print(pykeops.__version__, keopscore.__version__, Vi(np.ones((3, 1))).sum(0).item(), *sys.argv[1:])
"""


@pytest.fixture
def run(tmp_path):
    """Runs a command where another pykeops is installed."""
    for package in ("pykeops", "keopscore"):
        (tmp_path / "site" / package).mkdir(parents=True)
        (tmp_path / "site" / package / "__init__.py").write_text("__version__ = 'other'")
    (tmp_path / "train.py").write_text(PROGRAM)
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    path = [str(tmp_path / "site"), *(p for p in inherited if p and not p.endswith("_drop_in"))]

    def run(*command, **variables):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(path)} | variables
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


def python(code):
    return sys.executable, "-c", code


def test_installing_and_importing_kernfold_shadows_nothing(run):
    assert run(*python("import kernfold, pykeops; print(pykeops.__version__)")).stdout == "other\n"


def test_the_process_and_its_children(run):
    children = "import subprocess; sys.stdout.flush(); subprocess.run([sys.executable, 'train.py'])"
    replace = "kernfold.replace_pykeops()"
    done = run(*python(f"import kernfold; {replace}\n{PROGRAM}\n{replace}; {children}"))
    assert (done.stdout, done.stderr) == ("2.3 2.3 3.0\n" * 2, "")


def test_replacing_late_warns(run):
    done = run(*python(f"import keopscore, pykeops, kernfold; kernfold.replace_pykeops(){PROGRAM}"))
    assert done.stdout == "2.3 2.3 3.0\n"
    assert "pykeops was already imported" in done.stderr


def test_exec_passes_on_words_and_status(run):
    words = ["--help", "[1,2]", "--", "", "a b", "cache"]
    done = run(*KERNFOLD, "exec", "--", sys.executable, "train.py", *words)
    assert (done.returncode, done.stdout) == (0, f"2.3 2.3 3.0 {' '.join(words)}\n")
    assert run(*KERNFOLD, "exec", "--", *python("raise SystemExit(7)")).returncode == 7


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ([], 2, "needs -- and then a program"),
        (["python", "train.py"], 2, "needs -- and then a program"),
        (["--", "./absent"], 127, "cannot run ./absent: No such file"),
        (["--", "./train.py"], 126, "Permission denied"),
    ],
)
def test_exec_explains_what_it_cannot_run(run, words, status, message):
    done = run(*KERNFOLD, "exec", *words)
    assert done.returncode == status
    assert message in done.stderr


def test_the_cache_folder_of_keops_is_used_unless_ours_is_set(run, tmp_path):
    command = *KERNFOLD, "exec", "--", *python("import pykeops; print(pykeops.get_build_folder())")
    theirs, ours = str(tmp_path / "theirs"), str(tmp_path / "ours")
    assert run(*command, KEOPS_CACHE_FOLDER=theirs, KERNFOLD_CACHE_DIR="").stdout == theirs + "\n"
    assert run(*command, KEOPS_CACHE_FOLDER=theirs, KERNFOLD_CACHE_DIR=ours).stdout == ours + "\n"
