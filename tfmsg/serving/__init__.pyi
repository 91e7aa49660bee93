from ._examples import make_example as make_example, read_example as read_example
from ._predict import (
    predict_request as predict_request,
    read_response as read_response,
    served_signatures as served_signatures,
)
from ._warmup import read_npz as read_npz, warmup as warmup
