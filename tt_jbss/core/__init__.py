"""What every package shares: where work runs, passes over data, linear algebra and checks."""
