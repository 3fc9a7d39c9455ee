"""What every floor stands on: errors, names, files, time, devices and arrays."""
