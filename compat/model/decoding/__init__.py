"""Decoding one policy's saved tensors and settings into the parts of a policy model.

`inputs` decodes the observation's preprocessing and `actions` the action distribution. `models`
decodes the old API's networks, and `modules` the new API's. Before that, `names` gives the tensors
torch's names and layout, whichever framework saved them.
"""
