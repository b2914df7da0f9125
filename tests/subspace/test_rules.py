import numpy as np
import pytest

from tt_jbss import ConvergenceWarning, doa, minor_subspace
from tt_jbss.core.backend import owner, to_backend, to_host
from tt_jbss.subspace import learn, step_limit

RULES = ["xu", "ojam", "douglas"]
EQUATION_26 = np.array(
    [
        [7.1887, 1.3265, -0.8327, -0.2834, 0.1340],
        [1.3265, 5.1816, -0.6110, 0.7910, 0.1533],
        [-0.8327, -0.6110, 1.1608, 0.3447, -0.7416],
        [-0.2834, 0.7910, 0.3447, 8.0164, 0.2479],
        [0.1340, 0.1533, -0.7416, 0.2479, 4.4057],
    ]
)
EQUATION_27 = np.array([-0.0968, -0.1107, -0.9674, 0.0616, -0.1968])


@pytest.mark.parametrize("rule", RULES)
def test_experiment_5_2(backend, rule):
    history = learn(to_backend(EQUATION_26), 1, rule=rule, step=0.01, random_state=0)
    assert owner(history.weights) == owner(history.norm) == backend
    vector = to_host(history.weights)[:, 0]
    vector = vector * np.sign(vector @ EQUATION_27) / np.linalg.norm(vector)
    np.testing.assert_allclose(vector, EQUATION_27, atol=1e-4)
    assert vector @ EQUATION_26 @ vector == pytest.approx(0.8348, abs=1e-4)
    assert float(history.direction_cosine[-1]) == pytest.approx(1)
    assert float(history.norm[-1]) == pytest.approx(1, abs=1e-5)


def test_experiment_5_2_by_the_solver():
    basis, eigenvalues = minor_subspace(EQUATION_26, 1)
    np.testing.assert_allclose(-basis[:, 0], EQUATION_27, atol=1e-4)
    np.testing.assert_allclose(eigenvalues, [0.8348], atol=1e-4)


def test_history_follows_its_definitions():
    init = np.random.default_rng(0).standard_normal((5, 1))
    history = learn(EQUATION_26, 1, step=0.01, init=init, n_iter_max=70, tol=0)
    assert len(history.norm) == 71
    for index, w in [(0, init[:, 0]), (-1, history.weights[:, 0])]:
        cosine, power = abs(w @ EQUATION_27) / np.linalg.norm(w), w @ EQUATION_26 @ w
        assert history.direction_cosine[index] == pytest.approx(cosine, abs=1e-4)
        assert history.norm[index] == pytest.approx(power)
        assert history.orthogonality_error[index] == pytest.approx(abs(power - 1))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("scale", [0.3, 1, 10])
def test_default_step_converges_on_complex_subspaces(rule, scale):
    rng = np.random.default_rng(1)
    vectors = np.linalg.qr(rng.standard_normal((5, 5)) + 1j * rng.standard_normal((5, 5))).Q
    covariance = scale * (vectors * [1, 1.5, 3, 4, 5]) @ vectors.conj().T
    weights = learn(covariance, 2, rule=rule, random_state=rng).weights
    assert np.linalg.norm(vectors[:, 2:].conj().T @ weights) < 1e-5 * np.linalg.norm(weights)
    metric = covariance if rule == "xu" else np.eye(5)
    np.testing.assert_allclose(weights.conj().T @ metric @ weights, np.eye(2), atol=1e-5)


@pytest.mark.parametrize("rule", RULES)
def test_a_diverging_step_is_told_its_limit(rule):
    limit = step_limit(EQUATION_26, 1, rule=rule)
    with pytest.raises(ValueError, match=f"diverges.*limit is {limit:.3g}"):
        learn(EQUATION_26, 1, rule=rule, step=0.9)


def test_experiment_5_3_crawls_and_diverges_when_doubled():
    steering = doa.steering_vectors(doa.linear_array(8), [12, 19, 27])
    covariance = steering @ steering.conj().T + 0.01 * np.eye(8)
    with pytest.warns(ConvergenceWarning, match="After 100 steps"):
        learn(covariance, 5, step=0.1, n_iter_max=100, random_state=0)
    with pytest.raises(ValueError, match="diverges"):
        learn(2 * covariance, 5, step=0.1, n_iter_max=500, random_state=0)


@pytest.mark.parametrize(
    ("covariance", "options", "message"),
    [
        (np.diag([1.0, 0.0]), {}, "use minor_subspace"),
        (np.eye(2), {"rule": "oja"}, "Choose from"),
        (np.eye(2), {"step": -1}, "step"),
        (np.eye(2), {"init": np.ones((3, 1))}, "init has shape"),
        (np.eye(2), {"init": np.zeros((2, 1))}, "singular"),
    ],
)
def test_bad_input_is_refused(covariance, options, message):
    with pytest.raises(ValueError, match=message):
        learn(covariance, 1, **options)
