"""All that touches the insides of the installed Ray: building, filling and saving an Algorithm."""
