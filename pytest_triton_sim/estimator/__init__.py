"""Turns IR and a Launch into operations, prices them, and schedules them. Pure."""
