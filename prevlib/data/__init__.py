"""From a file to the cells that the estimators read."""
