import numpy as np

from tt_jbss.separation.convolutive.spectra import moments


def test_packed_products_give_powers_and_covariances(normal):
    x, filters = normal(8, 3, 20), normal(2, 3, 8, seed=1)
    products, weights = moments.packed_outer(x), abs(normal(2, 2, 20, seed=2))
    powers = abs(np.einsum("nmf,fmt->nft", filters, x)) ** 2
    expected = powers.reshape(2, 2, 4, 20).mean(axis=2)
    np.testing.assert_allclose(moments.output_powers(filters, products), expected, atol=2e-3)
    expected = np.einsum("nft,fit,fjt->nijf", weights.repeat(4, axis=1), x, x.conj()) / 20
    np.testing.assert_allclose(moments.weighted_covariances(weights, products), expected, atol=1e-3)
    np.testing.assert_allclose(
        moments.leading_products(products, 2), moments.packed_outer(x[:, :2])
    )


def test_elimination_along_trailing_axes_is_lapacks(normal):
    roots, right = normal(7, 4, 6), normal(7, 4, 2, seed=1)
    matrices = roots @ roots.conj().mT
    found, determinants = moments.solve(np.moveaxis(matrices, 0, -1), np.moveaxis(right, 0, -1))
    np.testing.assert_allclose(np.moveaxis(found, -1, 0), np.linalg.solve(matrices, right))
    np.testing.assert_allclose(determinants, np.linalg.det(matrices).real)
