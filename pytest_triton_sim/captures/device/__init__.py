"""Reads what a device's profilers write: times and busy pipes, without instructions or lines."""
