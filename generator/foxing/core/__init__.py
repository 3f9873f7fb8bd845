"""The data model and the foundations of every other package: samples, regions, seeds, errors, plug-ins and JIT."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
