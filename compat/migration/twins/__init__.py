"""Twins: a user's network written anew for today's Ray, into which the saved weights move.

`twin` reads from the options which policy gets which class. `tensor_pairs` pairs the twin's tensors
with the saved ones, with `layouts` for TensorFlow's, and `weight_map` for the user's own pairs.
`comparison` shows the pairs when something is wrong.
"""
