"""pykeops.common."""

import itertools

import kernfold
from kernfold._pykeops import modules


def _gpu_count() -> int:
    """The number of GPUs that can be opened."""
    return next(ordinal for ordinal in itertools.count() if not kernfold.gpu_available(ordinal))


modules.add_submodules(
    __name__,
    {
        "gpu_utils": {"get_gpu_number": _gpu_count},
        "lazy_tensor": {
            "GenericLazyTensor": kernfold.LazyTensor,
            "ComplexGenericLazyTensor": kernfold.ComplexLazyTensor,
        },
    },
)
