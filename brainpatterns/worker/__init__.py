"""The background process that runs the engine for the panels."""
