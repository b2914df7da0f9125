"""What a CP model is fitted to. Each operand gives its norm, its normal equations and a sketch."""
