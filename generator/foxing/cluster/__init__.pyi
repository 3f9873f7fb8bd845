from .executor import DaskExecutor as DaskExecutor
from .executor import connected as connected
