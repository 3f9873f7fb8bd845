from . import degrade as degrade
from .core.errors import InputError as InputError
from .core.errors import WorkError as WorkError
from .core.regions import Region as Region
from .core.regions import Regions as Regions
from .core.sample import Sample as Sample
from .dataset.build import generate as generate
from .dataset.read import open_dataset as open_dataset
from .dataset.verify import verify as verify
from .degrade.base import Degradation as Degradation
from .degrade.base import Distortion as Distortion
from .degrade.base import degradation as degradation
from .degrade.base import degradations as degradations
from .exporters.export import export as export
from .fitting.fit import fit as fit
from .formats.training_arrays import from_arrays as from_arrays
from .formats.training_arrays import to_arrays as to_arrays
from .geometry.warp import Warp as Warp
from .ground_truth.effect import Effect as Effect
from .hub.publish import publish as publish
from .recipes.epoch_sampler import EpochSampler as EpochSampler
from .recipes.file_degradation import degrade_files as degrade_files
from .recipes.steps import Pipeline as Pipeline
from .recipes.stream import stream as stream
from .sources.scans.source import load as load

__version__: str
