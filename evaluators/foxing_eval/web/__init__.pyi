from .clusters import ClusterPage as ClusterPage
from .game import Game as Game
from .server import serve_until_interrupted as serve_until_interrupted
from .viewer import Viewer as Viewer
