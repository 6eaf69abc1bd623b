"""Reading configs from YAML files, JSON files and checkpoints. Start at `files`."""
