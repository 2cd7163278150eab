"""MRML that both modules share: nodes to and from volumes, overlays, tables and plots. No Qt."""
