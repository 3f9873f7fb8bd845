"""COCO: a reader, a rewriter for degraded images, and run-length encoded masks."""
