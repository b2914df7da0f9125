"""A fitted separation as one HTML page that needs no other file, no network and no script.

The browser draws it all. Importing matplotlib and laying out figures would take longer than the
separation, and names in figures cannot be searched or copied.
"""

import base64
import html
import io
import math
import string
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import soundfile

from ...core.backend import Array, Tensor, to_host

WAVEFORM_BINS = 700
LONGEST_CLIP = 30.0
"""Seconds."""
AUDIO_SAMPLES = 8_000_000
"""All players together hold at most this many samples, about 21 MB of the page."""
REJECTS_SHOWN = 5
"""Of the candidate sources that were not kept."""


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
    model: Any, datasets: Sequence[ReportedDataset], *, cautions: Sequence[str] = ()
) -> str:
    """The page for a fitted `JBSS` and its `datasets`, with `cautions` shown as warnings.

    Examples
    --------
    >>> from tt_jbss import JBSS, datasets
    >>> x = datasets.separation_problem("laplace", 2, 2, random_state=0).recordings
    >>> model = JBSS(2, random_state=0)
    >>> left, right = model.fit_transform(x)
    >>> shown = [ReportedDataset("left", {}, left), ReportedDataset("right", {}, right)]
    >>> "2 sources in 2 datasets" in render_report(model, shown)
    True
    """
    names = [dataset.name for dataset in datasets]
    n_sources, n_samples = datasets[0].sources.shape
    seconds, rate = _clip_seconds(datasets), model.sample_rate_
    channels = model.channel_names_ or [None] * len(datasets)
    template = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return string.Template(template).substitute(
        title=f"{n_sources} source{'s' * (n_sources != 1)} in {len(names)} datasets",
        summary=_facts(model.summary()),
        warnings="\n".join(_text("p", text, 'class="warning"') for text in cautions),
        inputs="\n".join(_text("h3", d.name) + _facts(d.facts) for d in datasets),
        length=f"{n_samples / rate:,.1f} s" if rate else f"{n_samples:,} samples",
        listening=f"The players hold at most the first {seconds:.3g} s." if seconds else "",
        sources="\n".join(_text("h3", d.name) + _signals(d, seconds) for d in datasets),
        sharing=_heat_table(to_host(model.sharing_).T, "Dataset", names),
        mixing="\n".join(map(_mixing_map, names, model.mixing_, channels)),
        evidence=_evidence(model.evidence_, n_sources),
    )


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
    peaks = abs(matrix).max(axis=0)
    weights = (abs(matrix) if np.iscomplexobj(matrix) else matrix) / np.where(peaks > 0, peaks, 1)
    table = _heat_table(weights, "Channel", channels or [str(i) for i in range(len(matrix))])
    return f'<div class="wide">{_text("h3", name)}{table}</div>'


def _evidence(evidence: Any, n_kept: int) -> str:
    if evidence is None:
        return "<p>The number of sources was given, not estimated.</p>"
    pairs = np.column_stack([evidence.strength, evidence.threshold])[: n_kept + REJECTS_SHOWN]
    lengths = np.log1p(pairs.clip(0)) / np.log1p(pairs.max())
    rows = (
        f"<td>{strength:.1f}</td><td>{chance:.1f}</td><td>{'yes' if r < n_kept else 'no'}</td>"
        f'<td class="bar"><b style="width:{bar:.1%}"></b><i style="left:{mark:.1%}"></i></td>'
        for r, (strength, chance, bar, mark) in enumerate(np.hstack([pairs, lengths]))
    )
    headings = ["Candidate", "Strength", "Chance", "Kept", ""]
    return (
        "<p>A candidate is kept if it is shared more strongly than by chance. The bars show its "
        "strength, in standard errors on a logarithmic scale, and the marks what chance gives.</p>"
        f'<div class="wide">{_table(headings, map(str, range(len(pairs))), rows)}</div>'
    )


def _clip_seconds(datasets: Sequence[ReportedDataset]) -> float:
    """How long the players' clips may be; 0 if there are none."""
    flow = sum((len(d.sources) + (d.mixture is not None)) * (d.audio_rate or 0) for d in datasets)
    return min(LONGEST_CLIP, AUDIO_SAMPLES / flow) if flow else 0.0


def _signals(dataset: ReportedDataset, seconds: float) -> str:
    """A line for each signal: its label, its waveform and, for sound, its player."""
    signals = [("source", f"Source {r}", row) for r, row in enumerate(to_host(dataset.sources))]
    if dataset.mixture is not None:
        signals.insert(0, ("mixture", "Mixture", to_host(dataset.mixture)))
    lines, rate = [], dataset.audio_rate
    for kind, label, signal in signals:
        player = _player(signal.real[: math.ceil(seconds * rate)], rate, label) if rate else ""
        content = f"<span>{label}</span>{_waveform(signal.real)}{player}"
        lines.append(f'<div class="signal {kind}">{content}</div>')
    return "\n".join(lines)


def _unit_peak(signal: Array) -> Array:
    centred = signal - signal.mean()
    return centred / (abs(centred).max() or 1)


def _waveform(signal: Array) -> str:
    """An outline that runs right along the signal's maxima, and back along its minima."""
    bins = min(WAVEFORM_BINS, len(signal))
    starts = np.arange(bins) * len(signal) // bins
    edge = np.r_[np.maximum.reduceat(signal, starts), np.minimum.reduceat(signal, starts)[::-1]]
    x, y = np.r_[:bins, bins - 1 : -1 : -1], np.rint(-99 * _unit_peak(edge)).astype(int)
    outline = " ".join(map(str, np.column_stack([x, y]).ravel().tolist()))
    return (
        f'<svg viewBox="0 -100 {bins} 200" preserveAspectRatio="none" aria-hidden="true">'
        f'<path d="M{outline}Z"/></svg>'
    )


def _player(signal: Array, rate: int, label: str) -> str:
    clip = io.BytesIO()
    soundfile.write(clip, 0.9 * _unit_peak(signal), rate, "PCM_16", format="WAV")
    address = f"data:audio/wav;base64,{base64.b64encode(clip.getbuffer()).decode()}"
    return f'<audio controls aria-label="{label}" src="{address}"></audio>'
