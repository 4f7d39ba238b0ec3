# The package's exports, for type checkers and for `__init__.py` alike.

from .batch import Batch as Batch
from .cache import Cache as Cache
from .concat import Concat as Concat
from .filter import Filter as Filter
from .map import Map as Map
from .map_samples import MapSamples as MapSamples
from .mix import Mix as Mix
from .node import Node as Node
from .rename import Rename as Rename
from .repeat import Repeat as Repeat
from .repeat_samples import RepeatSamples as RepeatSamples
from .roles import Roles as Roles
from .sampling import Sample as Sample
from .select import Select as Select
from .shuffle import Shuffle as Shuffle
from .slices import Skip as Skip
from .slices import Take as Take
from .source import Source as Source
from .split import Split as Split
from .zip import Zip as Zip

__all__: list[str]
