"""``tt-jbss separate``: fit JBSS to files; write the sources, the model and the report."""

from argparse import Namespace

from .. import io
from ..core.backend import Array
from ..separation import JBSS
from ..viz.report.page import ReportedDataset, render_report
from .console import is_interactive, progress, say, say_facts
from .recordings import chosen_columns, in_users_words, read_inputs, source_names, write_sources

MODEL, REPORT = "model.npz", "report.html"


def run(args: Namespace) -> None:
    names = [MODEL, REPORT, *source_names(args.files)]
    with io.OutputFolder(args.out, names, inputs=args.files, overwrite=args.overwrite) as out:
        recordings, datasets, sample_rate = read_inputs(args, chosen_columns(args))
        if len(recordings) < 2:
            raise ValueError(
                "Joint separation needs two or more datasets, one a file. Add a file, or name this "
                "one twice and give --columns once for each group of its channels."
            )
        model = JBSS(args.n_sources, random_state=args.seed, verbose=is_interactive())
        with in_users_words(recordings) as cautions:
            sources = model.fit(datasets).transform(datasets)
        model.channel_names_ = [recording.channels.names for recording in recordings]
        model.sample_rate_ = sample_rate
        model.save(out.staging / MODEL)

        results = list(zip(io.unique_stems(args.files), recordings, sources, strict=True))
        for result in progress(results, "Writing"):
            write_sources(out.staging, *result)
        page = render_report(model, [_reported(*result) for result in results], cautions=cautions)
        (out.staging / REPORT).write_text(page, encoding="utf-8", errors="replace")
    say_facts("Result", model.summary())
    say(f"Wrote the sources and {MODEL} to {args.out}. Open {args.out / REPORT}")


def _reported(stem: str, recording: io.Recording, sources: Array) -> ReportedDataset:
    dataset = ReportedDataset(stem, {"File": str(recording.path), **recording.facts()}, sources)
    if not isinstance(recording, io.AudioRecording):
        return dataset
    mixture = recording.frames[: recording.n_samples, recording.channels.used[0]]
    return dataset._replace(mixture=mixture, audio_rate=round(recording.sample_rate or 0))
