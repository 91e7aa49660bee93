"""Pictures. `_calls`, `_network` and `_nodes` make boxes; `_blocks` and `_fold`, fewer."""
