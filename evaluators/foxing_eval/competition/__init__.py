"""Builds and scores competitions: the hidden test split, submissions, the scorer, its bundle and the leaderboard."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
