"""Which channels of a recording are its signals, where the format gives them no types."""

import collections
import re
from typing import Any

from ...separation.data.mne_data import DATA_TYPES
from ..channels import role_by_name
from .edf import Header, in_volts

LABELS = {
    "ecg": ".*e[ck]g.*",
    "eog": ".*eog.*|loc|roc",
    "emg": ".*emg.*|chin",
    "resp": r"resp\w*|thor\w*|abd\w*|chest|(air)?flow|nasal|snore",
    "misc": r"temp\w*|s[ap]o2|plet\w*|ppg|pulse|hr|gsr|eda|erg|exg|aux|misc|bio|photic|dc"
    r"|acc\w*|gyro\w*|counter|interpolated|cq|raw_cq|battery",
}
"""How labels start, by the channel type that they mean. ECG, EOG and EMG count anywhere in one."""
LABEL = re.compile(
    r"(?:(?:eeg|pol)[ _-])?(?:{})(?![a-z])".format(
        "|".join(f"(?P<{kind}>{words})" for kind, words in LABELS.items())
    ),
    re.IGNORECASE,
)
BAD = "marked bad"


def data_channels(mne: Any, info: Any) -> set[int]:
    return set(mne.pick_types(info, ref_meg=False, exclude=(), **DATA_TYPES).tolist())


def roles(mne: Any, info: Any, header: Header | None, *, typed: bool) -> list[str | None]:
    """Why each channel is no signal, or None. In a `typed` format the labels are not consulted."""
    data, names = data_channels(mne, info), info["ch_names"]
    kinds = [None if i in data else mne.channel_type(info, i) for i in range(len(names))]
    found = [kind or role_by_name(name) for name, kind in zip(names, kinds, strict=True)]
    found = [BAD if name in info["bads"] else role for name, role in zip(names, found, strict=True)]
    if not typed:
        labels = [LABEL.match(name) for name in names]
        found = _narrowed(found, [label and label.lastgroup for label in labels])
    if header is not None:
        units = [None if not u or in_volts(u) else f"in {u}" for u in header.units]
        found = _narrowed(found, units)
        rates = [rate for rate, role in zip(header.rates, found, strict=True) if role is None]
        counts = collections.Counter(rates)
        usual = max(counts, key=lambda rate: (counts[rate], rate), default=None)
        found = _narrowed(found, [None if r == usual else f"at {r:g} Hz" for r in header.rates])
    return found


def _narrowed(found: list[str | None], more: list[str | None]) -> list[str | None]:
    """Leave out `more` too, unless that leaves nothing: a file of ECG alone holds signals."""
    both = [first or second for first, second in zip(found, more, strict=True)]
    return both if None in both else found
