from ._check import Finding as Finding, Place as Place, Report as Report, check as check
from ._diff import Change as Change, diff as diff, digest as digest
from ._draw import draw as draw
from ._freeze import FrozenGraph as FrozenGraph, freeze as freeze
from ._functions import Function as Function, Match as Match, Mismatch as Mismatch, Trace as Trace
from ._model import Model as Model, load as load
from ._rename import rename_signature as rename_signature
from ._signatures import Signature as Signature, SignatureTensor as SignatureTensor
