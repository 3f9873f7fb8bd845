"""Online handwriting: pen trajectories, and their synthesis, perturbation and rasterization."""
