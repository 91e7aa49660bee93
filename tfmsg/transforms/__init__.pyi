from ._export import export as export
from ._freeze._result import FrozenGraph as FrozenGraph
from ._freeze._steps import freeze as freeze
from ._import import ImportedGraph as ImportedGraph, import_graph as import_graph
from ._inline import inline as inline, inline_model as inline_model
from ._prune import prune as prune
from ._rename import rename_signature as rename_signature
from ._retarget import retarget as retarget
from ._simplify import simplify as simplify
from ._slim import slim as slim
from ._tfjs._convert import TfjsModel as TfjsModel, save_tfjs as save_tfjs
from ._to_function import graph_to_function as graph_to_function
from ._variables import save_variables as save_variables
