"""Measures one launch with one back end. It knows nothing of drivers or cases."""
