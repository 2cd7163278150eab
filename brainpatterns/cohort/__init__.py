"""Tables of scans, their labels, and whose scans they are."""
