"""Two-sample tests of whether synthetic pages are distinguishable from real ones, and by which features."""
