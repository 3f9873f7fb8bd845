from .lattice import create_lattice_warp as create_lattice_warp
from .warp import NO_SOURCE as NO_SOURCE
from .warp import Warp as Warp
from .warp import is_in_frame as is_in_frame
