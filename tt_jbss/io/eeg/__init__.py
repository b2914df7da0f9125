"""EEG, MEG and whatever else MNE reads."""
