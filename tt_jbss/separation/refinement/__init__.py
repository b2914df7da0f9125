"""From the first stage to the most precise unmixing that the data supports."""
