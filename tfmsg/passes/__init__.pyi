from ._devices import clear_devices as clear_devices, fit_to_cpu as fit_to_cpu
from ._downgrade import downgrade as downgrade
from ._downgrade._gradients import drop_redundant_gradients as drop_redundant_gradients
from ._ends import likely_inputs as likely_inputs, likely_outputs as likely_outputs
from ._float32 import to_float32 as to_float32, widen_types as widen_types
from ._fused import expand_fused_ops as expand_fused_ops
from ._import import import_into as import_into
from ._inline import inline_calls as inline_calls
from ._inline._plan import KeptCall as KeptCall
from ._prune import prune_graph as prune_graph
from ._record import prune_and_record as prune_and_record
from ._simplify._constants import LARGE_BYTES as LARGE_BYTES, Constants as Constants
from ._simplify._options import PASSES as PASSES, Names as Names, Options as Options
from ._simplify._run import simplify_graph as simplify_graph
from ._strip import default_attrs as default_attrs, strip_graph_defaults as strip_graph_defaults
from ._tidy import tidy as tidy
from ._values import evaluate_upstream as evaluate_upstream, fix_value as fix_value
from ._writes import VariableWrites as VariableWrites, drop_writes as drop_writes
