"""Whether a call runs, asks or is refused. `steps` takes the other modules in order."""
