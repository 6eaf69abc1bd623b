"""The output folder of a migration, and the files that go beside each checkpoint in it."""
