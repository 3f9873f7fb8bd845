from .application import build_parser as build_parser
from .application import load_commands as load_commands
from .application import main as main
