"""What a CP model is fitted to: a dense tensor, a masked one or a train."""
