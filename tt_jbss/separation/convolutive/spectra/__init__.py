"""From a recording to its whitened frequency bins, which every step of the fit takes."""
