"""Interactive semi-supervised clustering (Lai et al. 2014), and the HMRF-k-means baseline."""
