"""From a table to a policy by a method."""
