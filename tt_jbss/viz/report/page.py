"""A fitted separation as one HTML page that needs no other file, no network and no script.

The browser draws it, unless figures are asked for. Importing matplotlib and laying them out takes
longer than most separations, and names in figures cannot be searched or copied.
"""

import html
import math
import string
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from ...core.backend import Array, Tensor, to_host
from ...separation import ConvolutiveJBSS
from ..optional import optional_picture
from ..peaks import over_peak
from . import media

LONGEST_CLIP = 30.0
"""Seconds: enough to judge a source by ear. The files hold the rest."""
AUDIO_SAMPLES = 8_000_000
"""All players together hold at most this many samples, about 21 MB of the page."""
REJECTS_SHOWN = 5
"""Of the candidate sources that were not kept: enough to show where the strengths level off."""

NUMBERING = "A source has the same number in every dataset."
ROOM = "The sources are as each dataset's first microphone hears them, echoes included."
LEVELS = "Each source's share of the power of all sources, at the dataset's first microphone."
SHARING = (
    "How strongly a dataset's version of a source depends on its versions in the other datasets: "
    "0 is not at all, and 1 is fully."
)
EVIDENCE = (
    "A candidate is kept if it is shared more strongly than in surrogates, whose datasets are out "
    "of step. The bars show its strength, in the surrogates' standard deviations on a logarithmic "
    "scale, and the marks what it needs. p is the chance of that strength without sharing."
)
MIXING = (
    "The weight of each source in each channel, over the largest in its column. The sign of a "
    "whole column is arbitrary. Complex weights show their magnitude."
)


class ReportedDataset(NamedTuple):
    """What the report says of one dataset."""

    name: str
    facts: Mapping[str, str]
    """What was read, by label."""
    sources: Tensor
    """(sources, samples)."""
    mixture: Tensor | None = None
    """One channel of the input, to compare the sources with."""
    audio_rate: int | None = None
    """The sample rate, if the signals are sound and should get players."""


def render_report(
    model: Any,
    datasets: Sequence[ReportedDataset],
    *,
    cautions: Sequence[str] = (),
    figures: bool = False,
) -> str:
    """The page for a fitted `JBSS` or `ConvolutiveJBSS`, with `cautions` shown as warnings.

    With `figures` it holds `plot_evidence` too and, if the model knows positions, scalp maps.
    A picture that cannot be drawn is left out, with a warning.

    Examples
    --------
    >>> from tt_jbss import JBSS, datasets
    >>> from tt_jbss.viz.report.page import ReportedDataset, render_report
    >>> x = datasets.separation_problem("laplace", 2, 2, random_state=0).recordings
    >>> model = JBSS(2, random_state=0)
    >>> left, right = model.fit_transform(x)
    >>> shown = [ReportedDataset("left", {}, left), ReportedDataset("right", {}, right)]
    >>> "2 sources in 2 datasets" in render_report(model, shown)
    True
    """
    n_sources, n_samples = datasets[0].sources.shape
    seconds, is_room = _clip_seconds(datasets), isinstance(model, ConvolutiveJBSS)
    rate = model.sample_rate if is_room else model.sample_rate_
    advice = " ".join([NUMBERING] * (len(datasets) > 1) + [ROOM] * is_room)
    if seconds:
        top = min(media.HIGHEST, (rate or math.inf) / 2) / 1000
        advice += f" The spectrograms run from 0 to {top:g} kHz, over {media.RANGE} dB."
        if seconds * max(d.audio_rate or 0 for d in datasets) < n_samples:
            advice += f" The players hold the first {seconds:.3g} s."
    # Drawn before the cautions are read, since the caller may add each new warning to them.
    sources = "\n".join(_text("h3", d.name) + _signals(d, seconds) for d in datasets)
    if is_room:
        findings = _levels(datasets)
    else:
        findings = _matrices(model, datasets, figures)
    said = " ".join(cautions)
    unsaid = {k: v for k, v in model.summary().items() if k != "Doubt" or v not in said}
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return string.Template(template).substitute(
        title=f"{_count(n_sources, 'source')} in {_count(len(datasets), 'dataset')}",
        summary=_facts(unsaid),
        warnings="\n".join(_text("p", text, 'class="warning"') for text in cautions),
        inputs="\n".join(_text("h3", d.name) + _facts(d.facts) for d in datasets),
        length=f"{n_samples / rate:,.1f} s" if rate else f"{n_samples:,} samples",
        advice=advice,
        sources=sources,
        model=findings,
    )


def _count(n: int, noun: str) -> str:
    return f"{n} {noun}{'s' * (n != 1)}"


def _section(heading: str, advice: str, content: str) -> str:
    return f"<h2>{heading}</h2>\n<p>{advice}</p>\n{content}\n"


def _matrices(model: Any, datasets: Sequence[ReportedDataset], figures: bool) -> str:
    """What an instantaneous model says of its datasets, unless they are one array's lags."""
    advice, table = _evidence(model)
    if figures and model.evidence_ is not None:
        label = "The evidence for each source"
        with optional_picture(label):
            from ..plots.separation import plot_evidence

            table = media.picture(plot_evidence(model).figure, label) + table
    evidence = _section("Evidence for the number of sources", advice, table)
    if "lags" in model.provenance_:
        maps = _mixing_map("All microphones", model.mixing_[0], None)
        return _section("Mixing map", MIXING, maps) + evidence
    names = [dataset.name for dataset in datasets]
    sharing = _heat_table(to_host(model.sharing_).T, "Dataset", names)
    channels = model.channel_names_ or [None] * len(names)
    maps = f'<div class="maps">{"".join(map(_mixing_map, names, model.mixing_, channels))}</div>'
    if figures and model.positions_:
        with optional_picture("The scalp maps"):
            from ..plots.separation import plot_mixing

            scalps = media.picture(plot_mixing(model, names=names), "Scalp maps")
            maps = f"{scalps}<details><summary>All weights, as tables</summary>{maps}</details>"
    return (
        _section("Which datasets share them", SHARING, f'<div class="wide">{sharing}</div>')
        + _section("Mixing maps", MIXING, maps)
        + evidence
    )


def _levels(datasets: Sequence[ReportedDataset]) -> str:
    """Each talker's share of the power of all talkers, in each dataset."""
    powers = np.array([to_host(dataset.sources).var(axis=1) for dataset in datasets])
    shares = powers / powers.sum(axis=1, keepdims=True).clip(np.finfo(powers.dtype).tiny)
    table = _heat_table(shares, "Dataset", [dataset.name for dataset in datasets])
    return _section("How loud they are", LEVELS, f'<div class="wide">{table}</div>')


def _text(tag: str, text: str, attributes: str = "") -> str:
    """The one way in which users' words enter the page."""
    return f'<{tag} dir="auto" {attributes}>{html.escape(text)}</{tag}>'


def _facts(facts: Mapping[str, str]) -> str:
    return f"<dl>{''.join(_text('dt', k) + _text('dd', v) for k, v in facts.items())}</dl>"


def _table(headings: Iterable[object], names: Iterable[str], rows: Iterable[str]) -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    lines = (f"<tr>{_text('th', name)}{row}</tr>" for name, row in zip(names, rows, strict=True))
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(lines)}</tbody></table>"


def _heat_table(values: Array, kind: str, names: Sequence[str]) -> str:
    """Values from -1 to 1, with a row for each name and a column for each source."""

    def cell(value: float) -> str:
        sign = "minus" if value < 0 else "plus"
        return f'<td class="{sign}" style="--ink:{abs(value):.2f}">{value:z.2f}</td>'

    rows = ("".join(map(cell, row)) for row in values.tolist())
    return _table([f"{kind} \\ Source", *range(values.shape[1])], names, rows)


def _mixing_map(name: str, mixing: Tensor, channels: Sequence[str] | None) -> str:
    matrix = to_host(mixing)
    weights = over_peak(abs(matrix) if np.iscomplexobj(matrix) else matrix, axis=0)
    table = _heat_table(weights, "Channel", channels or [str(i) for i in range(len(matrix))])
    return f'<div class="wide">{_text("h3", name)}{table}</div>'


def _evidence(model: Any) -> tuple[str, str]:
    evidence, n_kept = model.evidence_, model.n_sources_
    if evidence is None:
        return "The number of sources was given, not estimated.", ""
    pairs = np.column_stack([evidence.strength, evidence.threshold])[: n_kept + REJECTS_SHOWN]
    lengths = np.log1p(pairs.clip(0)) / np.log1p(pairs.max())
    rows = (
        f"<td>{strength:.1f}</td><td>{chance:.1f}</td><td>{_p_value(evidence.p_value[r])}</td>"
        f"<td>{'yes' if r < n_kept else 'no'}</td>"
        f'<td class="bar"><b style="width:{bar:.1%}"></b><i style="left:{mark:.1%}"></i></td>'
        for r, (strength, chance, bar, mark) in enumerate(np.hstack([pairs, lengths]))
    )
    headings = ["Candidate", "Strength", "Needed", "p", "Kept", ""]
    table = _table(headings, map(str, range(len(pairs))), rows)
    return EVIDENCE, f'<div class="wide">{table}</div>'


def _p_value(p: float) -> str:
    """A model of format 1 has none."""
    return "" if np.isnan(p) else "&lt; 0.001" if p < 0.001 else f"{p:.3f}"


def _clip_seconds(datasets: Sequence[ReportedDataset]) -> float:
    """How long the players' clips may be; 0 if there are none."""
    flow = sum((len(d.sources) + (d.mixture is not None)) * (d.audio_rate or 0) for d in datasets)
    return min(LONGEST_CLIP, AUDIO_SAMPLES / flow) if flow else 0.0


def _signals(dataset: ReportedDataset, seconds: float) -> str:
    """A line for each signal: its label, its waveform and, for sound, spectrogram and player."""
    signals = [("source", f"Source {r}", row) for r, row in enumerate(to_host(dataset.sources))]
    if dataset.mixture is not None:
        signals.insert(0, ("mixture", "Mixture", to_host(dataset.mixture)))
    lines, rate = [], dataset.audio_rate
    for kind, label, signal in signals:
        views = player = ""
        with optional_picture(f"The signals of {dataset.name}"):
            views = media.waveform(signal.real)
            if rate:
                player = media.player(signal.real[: math.ceil(seconds * rate)], rate, label)
                views = media.spectrogram(signal.real, rate, label) + views
        content = f"<span>{label}</span><figure>{views}</figure>{player}"
        lines.append(f'<div class="signal {kind}">{content}</div>')
    return "\n".join(lines)
