"""One plug-in for each source of clean samples. The engines that they call are in `foxing.rendering`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
