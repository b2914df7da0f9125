"""NPY, NPZ and MAT files. No pickle is ever loaded."""
