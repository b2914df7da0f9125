"""The figures of Ji & Liu, drawn from a run."""
