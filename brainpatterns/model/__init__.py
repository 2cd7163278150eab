"""Training a model, saving it, and applying it to one scan or a batch."""
