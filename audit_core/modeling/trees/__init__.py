"""Tree ensembles grown on histograms of binned features, many trees to an array operation."""
