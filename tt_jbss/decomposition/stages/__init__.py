"""The stages of Ji & Liu: TT-SVD, CP of a core, alignment and conversion."""
