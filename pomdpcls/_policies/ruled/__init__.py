"""The clinician's rules: policies that keep to them, and finding where any policy does not."""
