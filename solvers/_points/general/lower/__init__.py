"""The lower bound: alpha vectors on the device, improved by point-based backups."""
