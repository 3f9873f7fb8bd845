"""Functions that degradations are built from: noise, compositing, outlines and sheet detection."""
