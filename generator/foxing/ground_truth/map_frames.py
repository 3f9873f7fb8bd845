"""The coordinate frame of each dense map, which determines how a warp transforms it."""

from enum import StrEnum

from foxing.core import InputError


class MapFrame(StrEnum):
    """The relation of a dense map to its sample's image."""

    IMAGE = "image"
    """Indexed by the image's pixels. A warp resamples it bilinearly, with NaN where there is no input."""
    PAGE = "page"
    """Indexed by the flat page's pixels, and independent of the image. A warp leaves it unchanged."""
    PAGE_TO_IMAGE = "page_to_image"
    """Indexed by the flat page's pixels, with image coordinates as values. A warp transforms the values."""


# The frames of `paper_3d`'s maps are listed here, since a stored sample can be warped without importing that plug-in.
_FRAMES_BY_NAME = {
    "bend_map": MapFrame.IMAGE,
    "depth": MapFrame.IMAGE,
    "normals": MapFrame.IMAGE,
    "shading": MapFrame.IMAGE,
    "flat": MapFrame.PAGE,
    "flatten_map": MapFrame.PAGE_TO_IMAGE,
}


def declare_map_frame(name: str, frame: MapFrame) -> None:
    """Declare that `Sample.maps[name]` is in `frame`. Raises `InputError` if it already has another frame.

    Call it at the top level of the plug-in's module, so that it also runs in worker processes. Datasets do not store
    frames, so that module must also be imported before a stored map is warped.
    """
    declared_frame = _FRAMES_BY_NAME.setdefault(name, MapFrame(frame))
    if declared_frame != frame:
        raise InputError(f"maps[{name!r}]: is already declared in the {declared_frame} frame, not the {frame} frame")


def get_map_frame(name: str) -> MapFrame:
    """Return the declared frame of the map `name`, or `MapFrame.IMAGE` if it has none."""
    return _FRAMES_BY_NAME.get(name, MapFrame.IMAGE)
