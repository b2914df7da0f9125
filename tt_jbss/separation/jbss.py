"""The estimator for joint blind source separation."""

import copy
import os
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from ..core import backend
from ..core.backend import Array, Tensor, is_transformed, to_backend, to_host
from ..core.boundary import barrier, behind, entry, without_gradient
from ..core.checks import Seed, as_generator, check_count, check_number, warn
from ..core.errors import InputError, InputTypeError, InputWarning, refusal
from ..core.estimator import Estimator
from ..core.precision import to_double
from ..microphones.echoes import is_convolutive
from .algebra import padded_stack
from .data.inputs import as_arrays, as_indices, as_list, is_one, read
from .data.mne_data import as_mne
from .data.recordings import Recordings
from .data.storage import MATRICES, read_model, write_model
from .fitting import Fit, fit_recordings, for_single_trials, samples_of
from .newcomer import fit_newcomer, regression_data
from .pipeline import Pipeline
from .reliability import resampled_agreement
from .results.sources import Maps, Sources, affine, extract, restore, source_trials
from .significance.evidence import MIN_SURROGATES, SignFlipTest

ECHOES = (
    "These recordings hold sound with delays or echoes, which one mixing matrix cannot undo, so "
    "the sources will stay mixed. Use ConvolutiveJBSS on the channels of all devices together."
)


@dataclass(eq=False, repr=False)
class JBSS(Estimator):
    """Separate the sources that several datasets share, in one order for all of them.

    Dataset m is ``mixing_[m] @ sources[m] + noise``. Each source depends on itself across the
    datasets, and on no other source. Multiset CCA finds the shared directions, and a permutation
    test counts them. Cross-cumulants and independent vector analysis then separate them, where the
    data support that.

    One recording alone gets ICA or, if it holds epochs, the response that its trials share.

    Parameters
    ----------
    n_sources : int, optional
        It may exceed the number of channels. If omitted, those count that pass the test at
        p ≤ 0.01. Sources that are asked for and fail it get a warning.
    order : int, optional
        Use the paper's first stage: the cross-cumulants of the first `order` datasets, in
        `n_blocks` blocks. If omitted, orders 2 and 4 are combined.
    n_blocks : int
    whiten : bool
        False takes the paper's cumulants of the raw channels, of order 4 unless `order` is given.
    refine : bool
        False stops after the first stage.
    n_iter_max : int
        The most Newton steps in each stage of the refinement.
    tol : float
        The refinement stops when a step is below this many standard errors.
    n_surrogates : int
        At least 199. The smallest p-value of a group is ``2 / (n_surrogates + 1)``.
    random_state : int, Generator or RandomState, optional
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    mixing_, unmixing_ : list of (I_m, R) and of (R, I_m) tensors
        In the channels' own units, for sources of unit variance.
    means_, whitening_ : list of (I_m,) and of (rank of dataset m, I_m) tensors
    n_sources_ : int
    sharing_ : (R, M) tensor
        From 0 to 1, how strongly each dataset shares each source, on held-out samples.
    method_ : {"cca", "cumulant", "likelihood", "cross-dataset", "ica", "evoked"}
        The stage that gave the result. The last two are for one recording.
    ambiguous_ : list of tuples
        Groups of sources that the data cannot tell apart.
    evidence_ : Evidence or None
        The case for `n_sources_`, if it was estimated, with a p-value for each candidate.
    test_ : str or None
        The test that was made, in words. ICA makes none.
    pairing_ : {"samples", "trials", "averages"}
        What was compared across the datasets. None in a model that an earlier version saved.
    n_trials_ : list of int, or None
        How many epochs of each dataset were used.
    tones_ : list of int
        The sources that are steady tones, such as mains hum. They come last.
    n_spikes_ : int
        The samples that were left out of the fit as artefacts.
    n_iter_ : int
    channel_names_, sample_rate_ : list of lists of str, float; or None
        From MNE objects.
    positions_ : list of (I_m, 3) arrays, or None
        Where the channels lie on the head, if MNE knows. Zeros are left out of scalp maps.
    metadata_ : dict
        Empty after a fit. What is put here, as JSON values, is saved with the model.
    provenance_ : dict
        What ``tt-jbss separate`` recorded for ``tt-jbss apply``. It is empty after `fit`.

    References
    ----------
    Ji C., Liu M. (2024). Joint blind source separation algorithm based on decomposition of
    higher-order cumulant tensors. Journal of Northeastern University, 2024(1), 26 ff.

    Examples
    --------
    >>> from tt_jbss import JBSS, datasets, metrics
    >>> recordings, mixing, _ = datasets.separation_problem("laplace", 4, 3, random_state=0)
    >>> model = JBSS(random_state=0).fit(recordings)
    >>> model.n_sources_, model.method_
    (3, 'likelihood')
    >>> metrics.joint_isi(model.unmixing_, mixing) < 0.01
    True
    """

    n_sources: int | None = None
    _: KW_ONLY
    order: int | None = None
    n_blocks: int = 10
    whiten: bool = True
    refine: bool = True
    n_iter_max: int = 100
    tol: float = 0.5
    n_surrogates: int = 249
    random_state: Seed = None
    verbose: bool = False

    @without_gradient
    def fit(self, recordings: Any, y: None = None) -> Self:
        """Find the sources that the recordings share.

        Parameters
        ----------
        recordings : list of (channels, samples) tensors, or one (M, I, T) tensor
            Or a list of MNE's Raw, Epochs or Evoked objects, or one recording by itself.
        y : None
            Ignored. It is there for scikit-learn's pipelines.

        Returns
        -------
        JBSS
            The model itself.
        """
        data = read(as_list(recordings))
        samples, pipeline = samples_of(data), self._pipeline(data)
        if data.channel_names is None and is_convolutive(samples.signals.arrays):
            warn(InputWarning(ECHOES))
        bar = tqdm(desc="whitening", total=4, unit="stage", disable=not self.verbose)
        with bar, backend.quiet_host():

            def announce(stage: str) -> None:
                bar.set_description(stage, refresh=False)
                bar.update()

            fit = fit_recordings(data, samples, replace(pipeline, announce=announce))
            bar.set_description("separated", refresh=False)
            bar.update(bar.total - bar.n)  # some fits skip stages
        self._keep(fit, data)
        for caution in fit.separation.cautions(data.sample_rate):
            warn(caution)
        return self

    @entry
    def transform(
        self, recordings: Any, *, datasets: Sequence[int] | None = None, wiener: bool | None = None
    ) -> Any:
        """The (R, T) sources of each dataset, for the samples of the fit or for new ones.

        Parameters
        ----------
        recordings : as in `fit`
        datasets : list of int, optional
            For a subset: which of the fitted datasets the recordings are.
        wiener : bool, optional
            Estimate with least mean-square error, block by block and from all the given datasets,
            in place of ``unmixing_ @ (x - mean)``. If omitted, this is done for the datasets
            that have fewer channels than there are sources.

        Returns
        -------
        Sources
            A list of (R, T) tensors. Under jit or vmap, it is a plain list. One recording that is
            not in a list gives one tensor.
        """
        listed = as_list(recordings)
        indices = self._indices(datasets, listed)
        data = self._read(listed, indices)
        maps = self._maps(indices)
        sources = extract(data.aligned(), maps, wiener)
        self._warn_of_lineup(data)
        if is_one(recordings):
            return sources[0]
        if is_transformed(sources[0]):  # jit and vmap return plain containers only
            return sources
        return Sources(sources, recordings, indices, wiener, source_trials(data, maps))

    def fit_transform(self, recordings: Any, y: None = None) -> Any:
        """`fit`, then `transform`.

        Parameters
        ----------
        recordings, y : as in `fit`

        Returns
        -------
        Sources
            As from `transform`.
        """
        sources = self.fit(recordings).transform(recordings)
        remedy = "Call fit and then transform, in which the fitted matrices count as constants."
        stop = barrier(recordings, "JBSS.fit_transform has no gradient", remedy)
        if is_one(recordings):
            return behind(stop, sources)
        sources[:] = behind(stop, list(sources))
        return sources

    @entry
    def get_sources(self, recordings: Any, *, datasets: Sequence[int] | None = None) -> list[Any]:
        """The sources of MNE objects, as objects of the same kind with a misc channel for each.

        Epochs hold the same trials as in `transform`.

        Parameters
        ----------
        recordings : list of Raw, of Epochs or of Evoked; or one of them
        datasets : list of int, optional
            As in `transform`.

        Returns
        -------
        list of Raw, of Epochs or of Evoked; or one of them
        """
        listed = as_list(recordings)
        indices = self._indices(datasets, listed)
        data = self._read(listed, indices)
        if data.channel_names is None:
            raise TypeError("get_sources takes MNE objects. For arrays, call transform.")
        sources = extract(data.aligned(), self._maps(indices), None)
        self._warn_of_lineup(data)
        objects = [as_mne(*each) for each in zip(listed, data.paired, sources, strict=True)]
        return objects[0] if is_one(recordings) else objects

    @entry
    def inverse_transform(
        self, sources: Sequence[Tensor], *, exclude: Collection[int] = ()
    ) -> list[Any]:
        """The recordings that hold these `sources`, less those in `exclude`.

        Given what `transform` returned, edited in place or not, all else stays as it was recorded:
        means, noise and unshared activity. MNE objects come back as cleaned copies. Any other list
        holds the sources only, and gives ``mixing_ @ sources + mean``.

        Parameters
        ----------
        sources : list of (R, T) tensors
        exclude : collection of int
            The sources to remove.

        Returns
        -------
        list of (channels, T) tensors, or of MNE objects
        """
        self._check_fitted()
        if is_one(sources):
            return self.inverse_transform([sources], exclude=exclude)[0]
        removed = as_indices(exclude, self.n_sources_, "exclude")
        arrays = as_arrays(sources, "sources")
        indices = sources.datasets if isinstance(sources, Sources) else None
        indices = self._indices(indices, arrays)
        for m, x in zip(indices, arrays, strict=True):
            if len(x) != self.n_sources_:
                raise ValueError(
                    f"dataset {m} has {len(x)} sources, and the model {self.n_sources_}. "
                    "Pass all of them, and name those to remove in exclude=."
                )
        maps = self._maps(indices)
        kept = ~np.isin(np.arange(self.n_sources_), removed)
        if isinstance(sources, Sources):
            return restore(sources, self._read(sources.recordings, indices), maps, kept)
        if removed and any(len(own.whitening) > self.n_sources_ for own in maps):
            backend.check_readable(arrays[0], "sources")
            raise ValueError(
                "sources is a plain list or array, so the unshared activity would be lost with the "
                "excluded sources. Give transform a list, and pass the very list that it returns; "
                "that may be edited in place."
            )
        return [
            affine(own.mixing * kept, y, shift=own.mean)
            for own, y in zip(maps, arrays, strict=True)
        ]

    @without_gradient
    def with_dataset(self, recording: Any, sources: Sequence[Tensor]) -> Self:
        """A new model with one more dataset, in which the others' sources stay as they are.

        Each of its filters is a ridge regression onto the group's mean source, drawn towards the
        group's mean filter as far as held-out samples advise.

        Parameters
        ----------
        recording : (channels, samples) tensor, or one of MNE's Raw, Epochs and Evoked
            With any channels. Epochs meet the group's as in `fit`; other recordings need the same
            samples as `sources`.
        sources : list of (R, T) tensors
            What `transform` gives for the group, or for some of it.

        Returns
        -------
        JBSS
            The newcomer is its last dataset.

        Examples
        --------
        >>> from tt_jbss import JBSS, datasets
        >>> *group, late = datasets.separation_problem("laplace", 4, 3, random_state=0).recordings
        >>> model = JBSS(random_state=0).fit(group)
        >>> larger = model.with_dataset(late, model.transform(group))
        >>> len(larger.transform([*group, late]))
        4
        """
        self._check_fitted()
        data = read([recording])
        self._check_like_group(data)
        channels, targets = regression_data(data, sources, self.n_sources_)
        newcomer = fit_newcomer(channels, targets, self._mean_filters(data, len(channels)))
        maps = newcomer.maps
        if data.trials is not None:
            maps = for_single_trials(maps, data.trials[0])
        if not newcomer.sharing.all():
            message = (
                "Nothing in $argument correlates with the sources in "
                f"{np.flatnonzero(newcomer.sharing == 0).tolist()} beyond chance, so their filters "
                "mean little. Check that its samples line up, or fit all datasets together."
            )
            warn(InputWarning(message, argument="recording"))

        larger, like = copy.deepcopy(self), data.arrays[0]
        for name, matrix in zip(MATRICES, maps, strict=True):
            getattr(larger, name).append(to_backend(matrix, like))
        sharing = np.column_stack([to_host(self.sharing_), newcomer.sharing])
        larger.sharing_, larger.provenance_ = to_backend(sharing, self.sharing_), {}
        larger.channel_names_ = _joined(larger.channel_names_, data.channel_names)
        if larger.n_trials_ is not None and data.trials is not None:
            larger.n_trials_.append(len(data.trials[0]))
        larger.positions_ = _joined(larger.positions_, data.positions)
        return larger

    @without_gradient
    def reliability(self, recordings: Any, *, n_resamples: int = 10) -> Tensor:
        """Each source's correlation between fits to two random halves of the recordings.

        Parameters
        ----------
        recordings : as in `fit`
        n_resamples : int
            The pairs of halves to average over. Each costs about one fit.

        Returns
        -------
        (R,) tensor
            From 0 to 1. Sources that the data determines score near 1.
        """
        indices = self._indices(None, as_list(recordings))
        data, maps = self._read(as_list(recordings), indices), self._maps(indices)
        scores = resampled_agreement(
            data,
            padded_stack([own.unmixing for own in maps]),
            replace(self._pipeline(data), n_sources=self.n_sources_),
            check_count(n_resamples, "n_resamples"),
        )
        return to_backend(scores, data.arrays[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, which opens on any backend.

        Parameters
        ----------
        path : str or path
            A file that is there already is replaced.
        """
        self._check_fitted()
        write_model(path, self.get_params(), vars(self))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model that `save` wrote, onto the active backend.

        Parameters
        ----------
        path : str or path

        Returns
        -------
        JBSS
        """
        params, fitted = read_model(path)
        model = cls().set_params(**params)
        vars(model).update(fitted)
        return model

    def _facts(self) -> dict[str, str]:
        channels = sorted({len(matrix) for matrix in self.mixing_})
        origin = "given" if self.evidence_ is None else "estimated"
        if self.method_ == "ica":
            origin = "independent components"
        facts = {
            "Datasets": f"{len(self.mixing_)}, of {' or '.join(map(str, channels))} channels",
            "Sources": f"{self.n_sources_} ({origin})",
            "Method": f"{self.method_}, {self.n_iter_} steps" if self.n_iter_ else self.method_,
        }
        if self.method_ != "ica":
            means = to_host(self.sharing_).mean(axis=1)
            facts["Mean sharing"] = ", ".join(f"{x:.2f}" for x in means)
        if self.test_:
            facts["Test"] = self.test_
        if self.n_trials_:
            facts["Trials"] = f"{sum(self.n_trials_)}, compared as {self.pairing_}"
        if self.n_spikes_:
            facts["Artefacts left out"] = f"{self.n_spikes_} samples"
        if self.tones_:
            facts["Steady tones"] = ", ".join(map(str, self.tones_))
        if self.ambiguous_:
            facts["Cannot be told apart"] = ", ".join(map(str, self.ambiguous_))
        return facts

    def _pipeline(self, data: Recordings) -> Pipeline:
        n_datasets = len(data.arrays)
        order = None if self.order is None else check_count(self.order, "order", minimum=2)
        if order is not None and order > n_datasets:
            raise ValueError(
                f"order is {order}, but a cumulant takes one factor from each of the {n_datasets} "
                f"datasets. Pass at most {n_datasets}."
            )
        rng = as_generator(self.random_state)
        return Pipeline(
            None if self.n_sources is None else check_count(self.n_sources, "n_sources"),
            order,
            check_count(self.n_blocks, "n_blocks"),
            self.whiten,
            self.refine,
            check_count(self.n_iter_max, "n_iter_max"),
            check_number(self.tol, "tol"),
            rng,
            SignFlipTest(
                check_count(self.n_surrogates, "n_surrogates", minimum=MIN_SURROGATES), rng
            ),
            data.common_channels(),
            data.sample_rate,
        )

    def _keep(self, fit: Fit, data: Recordings) -> None:
        """Set the fitted attributes, on the backend of the recordings."""
        by_dataset = [
            [to_backend(matrix, like) for matrix in maps]
            for maps, like in zip(fit.maps, data.arrays, strict=True)
        ]
        self.means_, self.whitening_, self.unmixing_, self.mixing_ = map(
            list, zip(*by_dataset, strict=True)
        )
        result, samples = fit.separation, fit.samples
        self.sharing_ = to_backend(result.sharing, data.arrays[0])
        self.n_sources_ = len(result.sharing)
        self.evidence_ = None if self.n_sources else result.evidence
        self.test_ = result.test
        self.pairing_: str | None = samples.pairing
        self.n_trials_ = samples.n_trials
        self.n_spikes_ = fit.n_artefacts
        self.method_, self.n_iter_, _, ambiguous = result.diagnosis
        self.ambiguous_ = list(ambiguous)
        self.metadata_: dict[str, Any] = {}
        self.provenance_: dict[str, Any] = {}
        self.channel_names_, self.sample_rate_ = data.channel_names, data.sample_rate
        self.positions_ = data.positions
        self.tones_ = result.tonal

    def _indices(self, datasets: Sequence[int] | None, given: Any) -> list[int]:
        """Which fitted dataset each of the `given` ones is."""
        self._check_fitted()
        n = len(self.mixing_)
        indices = list(range(n)) if datasets is None else as_indices(datasets, n, "datasets")
        is_list = isinstance(given, (list, tuple)) or getattr(given, "ndim", 0) == 3
        if is_list and len(given) != len(indices):
            raise ValueError(
                f"{len(given)} datasets were given where {len(indices)} are expected. For a "
                "subset, say which they are with transform(..., datasets=[...])."
            )
        return indices

    def _read(self, recordings: Any, indices: list[int]) -> Recordings:
        names = self.channel_names_ and [self.channel_names_[m] for m in indices]
        data = read(recordings, names)
        for m, x in zip(indices, data.arrays, strict=True):
            if len(x) != len(self.mixing_[m]):
                raise InputError(
                    f"$dataset has {len(x)} channels, but was fitted with "
                    f"{len(self.mixing_[m])}. Pass the same channels, as (channels, samples).",
                    dataset=m,
                )
        if data.trials is not None and self.pairing_ == "averages":
            return data.lined_up(None)
        return data

    def _warn_of_lineup(self, data: Recordings) -> None:
        """Say so if paired epochs do not line up, or most are left out so that they do."""
        if data.trials is None or len(data.trials) == 1 or self.pairing_ == "averages":
            return
        first = data.paired[0]
        if isinstance(first, slice):
            problem = (
                "No epoch is in all datasets, so each has all its own, and they do not line up."
            )
            warn(InputWarning(f"{problem} Match them by their events, from get_sources."))
        elif 2 * len(first) < min(x.shape[1] for x in data.arrays):
            n_common = len(first) // data.trials[0].signals.shape[2]
            problem = (
                f"Only {n_common} epochs are in all datasets, and the sources hold just those."
            )
            warn(
                InputWarning(f"{problem} For all of one dataset's, pass it alone, with datasets=.")
            )

    def _check_like_group(self, data: Recordings) -> None:
        if (data.channel_names is None) != (self.channel_names_ is None):
            problem = "must be an MNE object if the model was fitted to such, and else an array."
            raise refusal("recording", problem, InputTypeError)
        if data.sample_rate != self.sample_rate_:
            rates = f"{data.sample_rate:g} Hz, and the group at {self.sample_rate_:g}"
            raise refusal("recording", f"is sampled at {rates}. Resample it.")

    def _mean_filters(self, data: Recordings, n_channels: int) -> Array | None:
        """The mean of the unit filters of the datasets that have a newcomer's channels, if any."""
        names: Any = self.channel_names_ or [range(len(x)) for x in self.mixing_]
        own: Any = data.channel_names[0] if data.channel_names else range(n_channels)
        filters = [
            to_double(unmixing)[:, [theirs.index(name) for name in own]]
            for unmixing, theirs in zip(self.unmixing_, names, strict=True)
            if set(theirs) == set(own)
        ]
        if not filters:
            return None
        return np.mean([x / np.linalg.norm(x, axis=1, keepdims=True) for x in filters], axis=0)

    def _maps(self, indices: list[int]) -> list[Maps]:
        return [Maps(*(to_double(getattr(self, name)[m]) for name in MATRICES)) for m in indices]


def _joined(known: list[Any] | None, more: list[Any] | None) -> list[Any] | None:
    """A fact about each dataset of two groups; None unless all have it."""
    if known is None or more is None:
        return None
    return known + more
