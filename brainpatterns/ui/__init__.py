"""What both panels share. `worker` is the process that runs the engine for them, and needs no Slicer."""
