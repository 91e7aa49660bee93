from ._draft import ModelDraft as ModelDraft
from ._edit import Edit as Edit
from ._graph import (
    given_ops as given_ops,
    graph_message as graph_message,
    graph_of as graph_of,
    read_into as read_into,
    table_setup as table_setup,
)
from ._interface import (
    Inlining as Inlining,
    Interface as Interface,
    main_graph_targets as main_graph_targets,
    names_in as names_in,
    node_of as node_of,
)
from ._model import Model as Model, as_model as as_model, load as load, load_whole as load_whole
from ._overview import (
    in_order as in_order,
    likely_ends as likely_ends,
    message_text as message_text,
    overview as overview,
    placeholders as placeholders,
    trace_overview as trace_overview,
    xla_modules as xla_modules,
)
from ._parts import ModelParts as ModelParts, count_ops as count_ops
from ._request import (
    InputsLike as InputsLike,
    OutputsLike as OutputsLike,
    Request as Request,
    choose_signature as choose_signature,
    names_signature as names_signature,
    signature_key as signature_key,
)
from ._select import read_interface as read_interface, select as select
from ._source import Source as Source, parts_of as parts_of
from ._tfjs import (
    adapt_tfjs as adapt_tfjs,
    add_table_initializer as add_table_initializer,
    require_weights as require_weights,
)
from ._transform import transforming as transforming
