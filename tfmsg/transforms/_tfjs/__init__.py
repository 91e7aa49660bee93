"""Converting a model for TensorFlow.js. `_convert.py` has the steps in their order."""
