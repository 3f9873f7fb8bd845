"""Publishes datasets to the Hugging Face Hub: the upload, the release card, and merges with remote edits."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
