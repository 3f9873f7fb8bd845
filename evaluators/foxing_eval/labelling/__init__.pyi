from .collection import StrokeCollection as StrokeCollection
from .export import format_labels as format_labels
from .joins import find_joins as find_joins
from .layout import ClusterLayout as ClusterLayout
from .workspace import Workspace as Workspace
from .workspace import get_default_work_directory as get_default_work_directory
from .workspace import has_saved_state as has_saved_state
from .workspace import open_workspace as open_workspace
