"""Design-based estimates: variances, intervals and design effects."""
