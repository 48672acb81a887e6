"""Times kernfold beside pykeops, with each result's error against a dense float64 one."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

import torch
from timing import describe_machine, import_pykeops, median_milliseconds, parse_with_rows
from workloads import WORKLOADS, Tensors, Workload, checked_rows

import kernfold

Library = ModuleType | None
"""None stands for the workload's dense PyTorch code."""


def make_call(library: Library, workload: Workload, arguments: Tensors) -> Callable[..., Tensors]:
    options: dict[str, Any] = {}
    if library is None:
        routine = workload.other
    elif lazy := workload.lazy:
        return lambda: [lazy(library.LazyTensor, *arguments)]
    else:
        routine = library.Genred(workload.formula, workload.aliases, axis=1, **workload.options)
        options["backend"] = "CPU" if workload.device == "cpu" else "auto"
    if workload.make_ranges:
        options["ranges"] = tuple(array.to(workload.device) for array in workload.make_ranges())
    varied = [arguments[k].requires_grad_() for k in workload.gradients]
    if not varied:
        return lambda: [routine(*arguments, **options)]

    def with_gradients(upstream: torch.Tensor) -> Tensors:
        result = routine(*arguments, **options)
        return [result, *torch.autograd.grad(result, varied, upstream)]

    return with_gradients


def error_of(library: Library, workload: Workload, arguments: Tensors) -> float:
    """Relative L2 error over a sample of rows, the worst among the result and its gradients.

    The call is the timed one, at full size: the upstream gradient is 0 outside the sample. For
    indices it is the share that are not at the right distance, since real data has ties.
    """
    count = arguments[0].shape[-2]
    rows = checked_rows(count).to(workload.device)
    exact = [argument.detach().double().requires_grad_() for argument in arguments]
    with torch.set_grad_enabled(bool(workload.gradients)):
        expected = [workload.dense(exact[0][..., rows, :], *exact[1:])]
    call = make_call(library, workload, arguments)
    if workload.gradients:
        upstream = arguments[0].new_zeros(*expected[0].shape[:-2], count, expected[0].shape[-1])
        upstream[..., rows, :] = torch.randn_like(upstream[..., rows, :])
        varied = [exact[k] for k in workload.gradients]
        expected += torch.autograd.grad(expected[0], varied, upstream[..., rows, :].double())
        results = call(upstream)
    else:
        results = call()
    results[0] = results[0][..., rows, :]
    if not results[0].is_floating_point():
        x, y = exact[0].detach()[rows, None], exact[1].detach()
        found, wanted = ((x - y[indices[0]]).square().sum(-1) for indices in (results, expected))
        return float(((found - wanted).abs() > 1e-6 * wanted).double().mean())
    with torch.no_grad():
        return max(float((a - b).norm() / b.norm()) for a, b in zip(results, expected, strict=True))


def measure(library: Library, workload: Workload) -> tuple[float, float]:
    torch.manual_seed(0)
    arguments = [
        a.to(workload.device, workload.dtype).contiguous() for a in workload.make_arguments()
    ]
    error = error_of(library, workload, arguments)
    call = make_call(library, workload, arguments)
    if not workload.gradients:
        return median_milliseconds(call, workload.device), error
    (result,) = make_call(library, replace(workload, gradients=()), arguments)()
    upstream = torch.randn_like(result)
    return median_milliseconds(lambda: call(upstream), workload.device), error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parse_with_rows(parser, WORKLOADS)
    peer = None if options.alone else import_pykeops()

    print(describe_machine())
    of_peers = " pykeops, ms | Error | Speed-up | PyTorch, ms | Error |"
    print("| Row | kernfold, ms | Error |" + (of_peers if peer else ""))
    print("|---" * (8 if peer else 3) + "|")
    for name in options.rows:
        workload = WORKLOADS[name]
        if workload.device == "cuda" and not torch.cuda.is_available():
            continue
        ours, error = measure(kernfold, workload)
        line = f"| {name} | {ours:.3g} | {error:.0e} |"
        if peer and workload.dtype != torch.bfloat16 and "precision" not in workload.options:
            theirs, error = measure(peer, workload)
            line += f" {theirs:.3g} | {error:.0e} | {theirs / ours:.1f} |"
        elif peer:
            line += " | | |"
        if peer and workload.other:
            line += " {:.3g} | {:.0e} |".format(*measure(None, workload))
        print(line, flush=True)


if __name__ == "__main__":
    main()
