from ._arena import Arena as Arena
from ._classes import *  # noqa: F403
from ._map import Map as Map
from ._message import MessageLite as MessageLite
from ._pointer import Pointer as Pointer
from ._reflection import Reflection as Reflection
from ._repeated import RepeatedField as RepeatedField
