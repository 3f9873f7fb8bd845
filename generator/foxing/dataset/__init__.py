"""Builds, stores, reads and verifies datasets: directories of Parquet shards with a manifest and a card."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
