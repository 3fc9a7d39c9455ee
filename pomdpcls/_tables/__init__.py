"""From a file or a table to binned cases."""
