"""Second moments of (datasets, rows, samples) signals, real or complex."""

from ...core import backend
from ...core.backend import Array, Tensor, adjoint, compiled, namespace


def augment(x: Tensor) -> Tensor:
    """Append the conjugates of complex datasets as further datasets, so that D is M or 2M.

    Formulas for circular signals then cover non-circular ones too.
    """
    return namespace(x).concat([x, x.conj()]) if backend.is_complex(x) else x


def power(x: Tensor) -> Tensor:
    """|x|², without a root."""
    return (x * x.conj()).real if backend.is_complex(x) else x * x


def congruence(matrices: Array, covariance: Array) -> Array:
    """The augmented covariance after each dataset is multiplied by its matrix."""
    matrices = augment(matrices.astype(covariance.dtype, copy=False))
    for _ in range(2):
        d, i, _, j = covariance.shape
        product = matrices @ covariance.reshape(d, i, d * j)
        covariance = product.reshape(d, -1, d, j).transpose(2, 3, 0, 1).conj()
    return covariance


@compiled
def products(x: Tensor) -> tuple[Tensor]:
    """Sums of products of all pairs of rows."""
    x = augment(x)
    rows = x.reshape(-1, x.shape[2])
    return ((rows @ adjoint(rows)).reshape(x.shape[:2] * 2),)


@compiled
def block_covariances(x: Tensor, *, block: int) -> tuple[Tensor]:
    """(blocks, D, rows, D, rows): the second moments of each block."""
    x = augment(x)
    d, r, _ = x.shape
    rows = namespace(x).permute_dims(x.reshape(d * r, -1, block), (1, 0, 2))
    return ((rows @ adjoint(rows)).reshape(-1, d, r, d, r) / block,)
