"""Turns a Profile into findings, and rows into conclusions. Pure."""
