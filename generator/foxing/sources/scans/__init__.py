"""The `scans` source: discovers scans, matches them with ground truth files, and groups them into split units."""
