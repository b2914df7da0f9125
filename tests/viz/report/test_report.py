import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import soundfile
from PIL import Image

from tt_jbss import JBSS, ConvolutiveJBSS, datasets
from tt_jbss.viz.report import media
from tt_jbss.viz.report import page as report
from tt_jbss.viz.report.page import ReportedDataset, render_report

HOSTILE = '<script>"$x$"</script>&脑'


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def embedded(self, wanted):
        sources = [attributes["src"] for tag, attributes in self.tags if tag == wanted]
        return [io.BytesIO(base64.b64decode(source.partition(",")[2])) for source in sources]


@pytest.fixture
def recordings():
    return datasets.separation_problem("laplace", 2, 3, 4000, random_state=1).recordings


@pytest.fixture
def model(recordings):
    return JBSS(random_state=0).fit(recordings)


def render(model, recordings, name="left", rate=None, **options):
    first, second = model.transform(recordings)
    shown = [
        ReportedDataset(name, {"Used": name}, first, recordings[0][0], rate),
        ReportedDataset("right", {}, second),
    ]
    return Page(render_report(model, shown, **options))


def test_the_page_needs_nothing_else(model, recordings):
    page = render(model, recordings, rate=8000)
    links = [
        value for _, found in page.tags for key, value in found.items() if key in ("src", "href")
    ]
    assert len(links) == 8 and all(link.startswith("data:") for link in links)


def test_names_stay_text(model, recordings):
    model.channel_names_ = [[HOSTILE, "b", "c"], ["d", "e", "f"]]
    page = render(model, recordings, name=HOSTILE, cautions=[HOSTILE])
    assert "script" not in dict(page.tags)
    assert page.texts.count(HOSTILE) == 7  # three headings, a fact, two rows, a warning


def test_the_numbers_are_the_models(model, recordings):
    texts = render(model, recordings).texts
    cells = [float(text) for text in texts if re.fullmatch(r"-?\d\.\d\d", text)]
    maps = [matrix / abs(matrix).max(axis=0) for matrix in model.mixing_]
    np.testing.assert_allclose(cells, np.vstack([model.sharing_.T, *maps]).ravel(), atol=0.005)
    first = texts.index("Kept") + 2
    strength, chance = (
        f"{x[0]:.1f}" for x in (model.evidence_.strength, model.evidence_.threshold)
    )
    assert texts[first : first + 4] == [strength, chance, "< 0.001", "yes"]
    assert texts.count("yes") == 3 and model.evidence_.p_value[0] < 0.001


def test_the_players_hold_the_sources_within_a_budget(model, recordings, monkeypatch):
    monkeypatch.setattr(report, "AUDIO_SAMPLES", 8000)
    clips = [
        soundfile.read(clip) for clip in render(model, recordings, rate=8000).embedded("audio")
    ]
    signals = [recordings[0][0], *model.transform(recordings)[0]]
    for (clip, rate), signal in zip(clips, signals, strict=True):
        assert rate == 8000 and len(clip) == 2000 and abs(clip).max() == pytest.approx(0.9, 1e-3)
        assert np.corrcoef(clip, signal[:2000])[0, 1] > 0.9999


def test_a_given_count_has_no_evidence(recordings):
    page = render(JBSS(3, random_state=0).fit(recordings), recordings)
    assert "Kept" not in page.texts and not page.embedded("audio")
    assert any("given, not estimated" in text for text in page.texts)


@pytest.mark.parametrize("rate", [8000, 48_000])
def test_a_spectrogram_shows_when_and_how_high_a_tone_is(rate):
    time = np.arange(4 * rate) / rate
    (file,) = Page(media.spectrogram(np.sin(2000 * np.pi * time) * (time > 3), rate, "")).embedded(
        "img"
    )
    ink = np.asarray(Image.open(file))[::-1].astype(int)
    top = min(rate / 2, 8000)
    centre = np.average(np.linspace(0, top, len(ink)), weights=ink[:, -9])
    assert centre == pytest.approx(1000, abs=16)
    assert ink.any(axis=0).argmax() / ink.shape[1] == pytest.approx(0.75, abs=0.01)


def test_a_room_shows_how_loud_each_talker_is():
    audio = datasets.room_problem(2, 2, random_state=0)[0]
    model = ConvolutiveJBSS(2)
    talkers = model.fit_transform(audio)
    page = Page(render_report(model, [ReportedDataset("room", {}, talkers, audio[0], 16_000)]))
    cells = [float(text) for text in page.texts if re.fullmatch(r"\d\.\d\d", text)]
    np.testing.assert_allclose(cells, talkers.var(axis=1) / talkers.var(axis=1).sum(), atol=0.005)
    assert len(page.embedded("img")) == len(page.embedded("audio")) == 3

    model.doubt_, shown = "noise hides them", [ReportedDataset("room", {}, talkers)]
    for cautions in [], ["Take care: noise hides them."]:
        assert render_report(model, shown, cautions=cautions).count(model.doubt_) == 1
