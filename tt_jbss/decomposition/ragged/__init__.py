"""PARAFAC2, the model for slices of unequal length, on the steps of the CP engine."""
