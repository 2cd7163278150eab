"""BrainHMAX: Gabor filters and template matching within atlas regions."""
