"""A bank's support app. `make bank` runs it."""
