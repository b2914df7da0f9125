"""What comes before any search: artefacts, drift, dead channels and the ends of epochs."""
