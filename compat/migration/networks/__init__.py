"""Where each saved tensor goes in the installed Ray's networks.

`source` puts a policy's weights into torch's layout, by way of `tensorflow` if need be. Then one
of `old_to_new`, `old_to_old` and `new_to_new` describes a `Network`, and `tensors.fill` checks the
description against the network that Ray really builds.

To add a network, write a function from a `Source` to a `Network` in the module for its pair of
APIs, and call it from that module's `describe`. Read sizes from the shapes, and from the config
only what shapes cannot show. Raise `NotExactError` if the outputs would differ at all.
"""
