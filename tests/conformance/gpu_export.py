"""Exports a Keras 3 model as a machine with a GPU would: its LSTMs and GRUs become CudnnRNNV3.

No GPU is needed. The model itself, called on the CPU, gives the right answers.
"""

from unittest import mock

import tensorflow as tf
from keras.src.backend.tensorflow import rnn


def export(model, folder):
    build = {"is_cuda_build": True, "is_rocm_build": False}  # Keras orders a GRU's gates by this.
    with (
        mock.patch.object(rnn, "_is_gpu_available", return_value=True),
        mock.patch.object(tf.sysconfig, "get_build_info", return_value=build),
    ):
        model.export(str(folder), verbose=False)
