"""Tensor-network diagrams."""
