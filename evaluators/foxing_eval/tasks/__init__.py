"""Tasks: the input that a system receives, the prediction that it returns, and how that is scored."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
