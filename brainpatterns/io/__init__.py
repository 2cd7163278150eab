"""Reading scans, and writing files so that none is left half written."""
