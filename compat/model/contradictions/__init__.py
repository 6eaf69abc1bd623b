"""Sources that disagree on a fact. Each check refuses, and shows both sides."""
