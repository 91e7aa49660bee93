from ._as_imported import infer_as_imported as infer_as_imported
from ._custom import register_shape_rule as register_shape_rule
from ._demands import Demands as Demands
from ._engine import evaluate as evaluate, infer as infer, signature_feeds as signature_feeds
from ._inference import Inference as Inference
from ._kernels import can_evaluate as can_evaluate, is_exact as is_exact
from ._resizing._remedies import FreeShape as FreeShape
from ._resizing._search import find_held_size as find_held_size
from ._sizes import Dim as Dim, Shape as Shape
from ._tracker import ShapeTracker as ShapeTracker
