"""No import runs back up the package's layers, however late it is made and whatever it is for."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "python/kernfold"

# From the bottom. "" is kernfold/__init__.py.
LAYERS = [
    "_core _errors _versions _pickling _arrays _dlpack _gpu_indices",
    "_routine _kinds _shapes _pair_gradients _sparsity _options _batching _tape _ranges _clusters",
    "_numpy _cupy _torch _jax",
    "_dispatch",
    "_solver",
    "_genred _generic _kernel_solve _lazy _environment _streaming _replace",
    "distributed",
    "",
    "_pykeops __main__",
    "_drop_in",
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split(" ")}


def sources():
    return {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        .removesuffix("__init__")
        .rstrip("."): path.read_text()
        for path in [*PACKAGE.rglob("*.py"), PACKAGE / "_core.pyi"]
    }


def imports_of(module, text, modules):
    names = []
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0 or module.startswith("_drop_in"), f"{module}: a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
    for name in names:
        top, _, rest = name.partition(".")
        if top == "kernfold":
            yield rest if rest in modules else rest.rpartition(".")[0]


def check(texts):
    graph = {module: set(imports_of(module, text, texts)) for module, text in texts.items()}
    for module, imported in graph.items():
        for other in imported:
            low, high = (LEVELS[name.partition(".")[0]] for name in (other, module))
            assert low <= high, f"{module} imports {other or 'kernfold'}, from a layer above"
    graphlib.TopologicalSorter(graph).prepare()


def test_no_import_runs_up_or_in_a_circle():
    check(sources())


@pytest.mark.parametrize(
    ("module", "line", "error"),
    [
        ("_options", "def f():\n    from kernfold._torch import launch", AssertionError),
        ("_torch.compiled", "if TYPE_CHECKING:\n    import kernfold._lazy.tensor", AssertionError),
        ("_genred", "from kernfold import LazyTensor", AssertionError),
        ("_lazy.vectors", "from kernfold._lazy.tensor import LazyTensor", graphlib.CycleError),
    ],
)
def test_a_planted_import_is_found(module, line, error):
    texts = sources()
    texts[module] += line
    with pytest.raises(error):
        check(texts)
