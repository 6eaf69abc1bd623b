"""From one policy's facts to the parts of its policy model: inputs, network and actions."""
