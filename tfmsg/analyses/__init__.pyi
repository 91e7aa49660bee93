from ._check import as_kinds as as_kinds, check as check
from ._check._report import Finding as Finding, Place as Place, Report as Report
from ._diff import diff as diff, digest as digest
from ._diff._change import MARKS as MARKS, Change as Change
from ._diff._files import unread_files as unread_files
from ._draw._choose import READABLE_SIZE as READABLE_SIZE, draw as draw
from ._draw._drawing import Drawing as Drawing
from ._notebook import model_html as model_html
from ._shapes import InferredShapes as InferredShapes, infer_shapes as infer_shapes
from ._summary._count import summary as summary
from ._summary._result import Layer as Layer, Summary as Summary, summary_data as summary_data
from ._variables import (
    FoundVariable as FoundVariable,
    ListedVariable as ListedVariable,
    find_variables as find_variables,
    list_variables as list_variables,
)
from ._walk import walk as walk
