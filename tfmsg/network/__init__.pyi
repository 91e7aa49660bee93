from ._flops import (
    PRODUCT_OPS as PRODUCT_OPS,
    UNKNOWN_OP as UNKNOWN_OP,
    Uncountable as Uncountable,
    count_flops as count_flops,
    is_free as is_free,
)
from ._layers import LayerGroup as LayerGroup
from ._names import TensorNames as TensorNames
from ._network import Network as Network, read_network as read_network
from ._steps import (
    Frame as Frame,
    Step as Step,
    StepOutput as StepOutput,
    shared_spec as shared_spec,
)
from ._weights import Weight as Weight
