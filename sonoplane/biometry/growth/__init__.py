"""Growth charts, gestational age and estimated weight."""
