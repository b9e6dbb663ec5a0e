"""The code that runs in a driver's process."""
