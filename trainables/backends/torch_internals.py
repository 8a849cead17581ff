"""All that the backends use of torch's private API. tests/trainables/test_cpu_kernels.py covers it."""

import warnings
from typing import Any

import torch

_SHORTEST_SIDE, _FEWEST_PRODUCTS = 32, 2**22
"""A smaller product gains less than it costs to set up."""

_override: torch.library.Library | None = None


def has_onednn() -> bool:
    return hasattr(torch.ops.mkldnn, "_linear_pointwise")


def onednn_product(left: torch.Tensor, right: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    """`left @ right + bias` by oneDNN, which torch itself asks for fp32 only in compiled models."""
    return torch.ops.mkldnn._linear_pointwise.default(left, right.t(), bias, "none", [], "")


def _suits(left: torch.Tensor, right: torch.Tensor) -> bool:
    if not (left.dtype == right.dtype == torch.float32 and left.ndim == right.ndim == 2):
        return False
    (rows, inner), (other, columns) = left.shape, right.shape
    return (
        inner == other
        and min(rows, inner, columns) >= _SHORTEST_SIDE
        and rows * inner * columns >= _FEWEST_PRODUCTS
        and right.stride() in ((columns, 1), (1, inner))
    )


def _mm(left: torch.Tensor, right: torch.Tensor) -> Any:
    if _suits(left, right):
        return onednn_product(left, right)
    return torch.mm(left, right, out=left.new_empty(0))  # with `out` it is another operator: torch's own


def _addmm(bias: torch.Tensor, left: torch.Tensor, right: torch.Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    is_plain = beta == alpha == 1 and bias.dtype == left.dtype and bias.stride() == (1,)
    if is_plain and _suits(left, right) and len(bias) == right.shape[1]:
        return onednn_product(left, right, bias)
    return torch.addmm(bias, left, right, beta=beta, alpha=alpha, out=left.new_empty(0))


def multiply_with_onednn(is_on: bool) -> None:
    """Gives this process's large fp32 matrix products to oneDNN, or back to torch.

    The operators are replaced below autograd, so this holds for any library's linear layer and its gradients.
    """
    global _override
    if _override and not is_on:
        _override._destroy()
        _override = None
    elif is_on and not _override:
        _override = torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a kernel is overridden
            _override.impl("mm", _mm, "CPU")
            _override.impl("addmm", _addmm, "CPU")
