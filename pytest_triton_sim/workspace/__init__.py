"""The folder that the plugin writes to: recordings, captures and the cache of profiles."""
