import gzip
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from tt_jbss import datasets


@pytest.fixture
def tensor():
    return datasets.random_tensor((6, 7, 5, 8), 3, random_state=0)[0]


def rebuild(stored):
    factors = [stored[f"factor_{n}"] for n in range(4)]
    return np.einsum("r,ir,jr,kr,lr->ijkl", stored["weights"].ravel(), *factors)


@pytest.mark.parametrize("rank", [3, "auto"])
def test_each_format_is_decomposed(succeed, tensor, rank):
    np.save("a.npy", tensor)
    np.savez("b.npz", x=tensor, labels=np.arange(6))
    savemat("c.mat", {"X": tensor, "names": "abc"})
    for name in ["a.npy", "b.npz", "c.mat"]:
        succeed("decompose", name, "--rank", rank)
    for stored in [np.load("a.cp.npz"), np.load("b.cp.npz"), loadmat("c.cp.mat")]:
        assert stored["weights"].size == 3
        np.testing.assert_allclose(rebuild(stored), tensor, atol=1e-8)


def test_nan_is_missing_only_on_request(succeed, fail, tensor):
    holes = np.random.default_rng(0).random(tensor.shape) < 0.1
    np.save("a.npy", np.where(holes, np.nan, tensor))
    assert "--mask-nan" in fail("decompose", "a.npy", "--rank", 3)
    succeed("decompose", "a.npy", "--rank", 3, "--mask-nan")
    np.testing.assert_allclose(rebuild(np.load("a.cp.npz")), tensor, atol=1e-3)


def test_bad_requests(succeed, fail, tensor):
    np.save("a.npy", tensor)
    np.save("matrix.npy", tensor[0, 0])
    for rank in ["0", "-1", "2.5", "many"]:
        assert "--rank" in fail("decompose", "a.npy", "--rank", rank)
    assert "matrix.npy" in fail("decompose", "matrix.npy", "--rank", 2)
    succeed("decompose", "a.npy", "--rank", 3)
    assert "--overwrite" in fail("decompose", "a.npy", "--rank", 3)


@pytest.mark.parametrize(("modes", "signed"), [([], []), ([0, 2], [1, 3]), (["0,1,2"], [3])])
def test_non_negative_modes(succeed, tensor, modes, signed):
    np.save("a.npy", np.where(tensor == tensor.max(), np.nan, tensor))
    succeed("decompose", "a.npy", "--rank", 3, "--mask-nan", "--non-negative", *modes)
    stored = np.load("a.cp.npz")
    assert [n for n in range(4) if stored[f"factor_{n}"].min() < 0] == signed


@pytest.mark.parametrize("suffix", ["npz", "mat"])
@pytest.mark.parametrize("rank", [1, 3])
def test_new_samples_are_projected_on_earlier_factors(succeed, suffix, rank):
    tensor = datasets.random_tensor((6, 7, 5, 8), rank, random_state=0)[0]
    np.savez("old.npz", x=tensor[:4])
    savemat("old.mat", {"x": tensor[:4]})
    np.save("new.npy", tensor[4:])
    succeed("decompose", f"old.{suffix}", "--rank", rank, "--n-starts", 2)
    fixing = "--init", f"old.cp.{suffix}", "--fixed-modes", 1, 2, 3
    succeed("decompose", "new.npy", "--rank", rank, *fixing)
    old, new = (loadmat if suffix == "mat" else np.load)(f"old.cp.{suffix}"), np.load("new.cp.npz")
    np.testing.assert_array_equal(new["factor_2"], old["factor_2"])
    np.testing.assert_allclose(rebuild(new), tensor[4:], atol=1e-8)


def test_transposed_factors_are_refused(fail, tensor):
    np.save("a.npy", tensor)
    factors = {f"factor_{n}": np.arange(3.0 * k).reshape(3, k) for n, k in enumerate(tensor.shape)}
    np.savez("turned.npz", weights=np.ones(3), **factors)
    start = "decompose", "a.npy", "--rank", 3, "--init", "turned.npz", "--fixed-modes", 0
    assert "a column for each weight" in fail(*start)


def test_a_ridge_shrinks_the_weights(succeed, tensor):
    np.save("a.npy", tensor)
    succeed("decompose", "a.npy", "--rank", 3)
    succeed("decompose", "a.npy", "--rank", 3, "--l2-reg", 5, "--out", "ridge")
    assert (np.load("ridge/a.cp.npz")["weights"] < np.load("a.cp.npz")["weights"]).all()


def test_messages_name_the_options(run, fail, tensor):
    np.save("a.npy", tensor)
    start = "decompose", "a.npy", "--rank", 3
    assert "--non-negative is [4]" in fail(*start, "--non-negative", 4)
    assert "--l2-reg" in fail(*start, "--l2-reg", -1)
    assert "--init" in fail(*start, "--fixed-modes", 0)
    assert "not a decomposition" in fail(*start, "--init", "a.npy")
    tensor[:, 2] = np.nan
    np.save("a.npy", tensor)
    assert "--mask-nan hides every entry at index 2 of mode 1" in run(*start, "--mask-nan").err


def test_an_automatic_rank_shows_its_evidence(succeed, data):
    printed = succeed("decompose", data / "tensors/amino.npy", "--rank", "auto")
    assert "3 (estimated)" in printed and "core consistency 100%" in printed


def test_counts_in_frostts_format(succeed):
    counts = np.einsum("i,j,k,l->ijkl", [1, 0, 2], [3, 1], [0, 1, 1], [2, 5])
    lines = [" ".join(map(str, [*(index + 1), counts[*index]])) for index in np.argwhere(counts)]
    Path("a.tns").write_text("\n".join(lines))
    untidy = "\ufeff# a title\r\n\r\n" + "\r\n".join(lines).replace(" ", "\t") + "\r\n\r\n"
    Path("b.tns.gz").write_bytes(gzip.compress(untidy.encode()))
    for name, loss in ("a.tns", "squares"), ("b.tns.gz", "poisson"):
        succeed("decompose", name, "--rank", 1, "--loss", loss)
        np.testing.assert_allclose(rebuild(np.load(f"{name[0]}.cp.npz")), counts, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("1 1 1 2\n0 2 2 3", [], "index 0 in entry 2"),
        ("1 1 1 2\n1.5 2 2 3", [], "index 1.5"),
        ("1 1 1 2\n2 2 3", [], "columns"),
        ("1,1,1,2", [], "between blanks"),
        ("# nothing", [], "no lines"),
        ("1 1 1 2\n2 2 2 -3", ["--loss", "poisson"], "negative"),
        ("1 1 1 2", ["--loss", "huber"], "--loss"),
        ("1 1 1 2", ["--mask-nan"], "--mask-nan"),
        ("1 1 2000000000 2", [], "GB"),
    ],
)
def test_a_bad_sparse_file_is_named(fail, text, options, cause):
    Path("a.tns").write_text(text)
    said = fail("decompose", "a.tns", "--rank", 1, *options)
    assert cause in said and "a.tns" in said


def test_hubers_loss_ignores_a_spike(succeed):
    clean = datasets.random_tensor((12, 13, 10, 11), 2, snr=60, random_state=0)[0]
    spiked = clean.copy()
    spiked[1, 2, 3, 4] = 10 * np.linalg.norm(clean)
    np.save("a.npy", spiked)
    succeed("decompose", "a.npy", "--rank", 2, "--loss", "huber")
    assert np.linalg.norm(rebuild(np.load("a.cp.npz")) - clean) < 2e-3 * np.linalg.norm(clean)
