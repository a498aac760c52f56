"""The array types and the geometries' names. A host with torch and numpy alone can import this."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

GeometryName = Literal["box", "oriented", "point", "outline"]
"""As options, model cards and result files spell them. `kinds.GEOMETRIES` has the class for each."""

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]
Shapes = NDArray[Any]
"""An array of shapely geometries."""

PAD_VALUE = 114
"""The grey that stands for "no image", in training and in detection alike."""
