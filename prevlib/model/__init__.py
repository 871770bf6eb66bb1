"""The two Bayesian models on bare arrays. Nothing here imports pandas or matplotlib."""
