"""The peers of JBSS: (M, R, T) recordings in, unmixing matrices out.

The joint methods have default arguments. ICA takes each dataset by itself, by default and at the
settings that did best on clean speech: a sharper density and, for picard, no whiteness constraint.
"""

import numpy as np
from cca_zoo.linear import MCCA, TCCA
from independent_vector_analysis import iva_g, iva_l_sos
from multiviewica import multiviewica
from picard import picard
from picard.densities import Tanh
from sklearn.decomposition import FastICA

TCCA_LIMIT = 2**27  # it holds R^M numbers


def _iva(method):
    return lambda x: list(method(x.transpose(1, 2, 0))[0].transpose(2, 0, 1))


def _cca(method):
    return lambda x: [w.T for w in method(x.shape[1]).fit(list(x.mT)).weights_]


def _fastica(**options):
    # Of its two solvers for whitening, this is the faster on long signals.
    return lambda x: [FastICA(whiten_solver="eigh", **options).fit(own.T).components_ for own in x]


def _picard(**options):
    return lambda x: [w @ k for k, w, _ in (picard(own, **options) for own in x)]


ICA = {
    "FastICA": _fastica(),
    "FastICA, `alpha=2, tol=1e-7`": _fastica(fun_args={"alpha": 2}, tol=1e-7),
    "picard": _picard(),
    "picard, `ortho=False`, tanh(30 y)": _picard(
        fun=Tanh({"alpha": 30}), check_fun=False, ortho=False, extended=False, tol=1e-5
    ),
}
PEERS = {
    "IVA-G": _iva(iva_g),
    "IVA-L-SOS": _iva(iva_l_sos),
    "MultiViewICA": lambda x: list(multiviewica(x)[1]),
    "MCCA": _cca(MCCA),
    "TCCA": _cca(TCCA),
}


def can_run(name, recordings):
    m, r, t = np.shape(recordings)
    return name != "TCCA" or r**m * t <= TCCA_LIMIT
