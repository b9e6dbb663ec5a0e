"""One kernel launch as self-contained data: `describe` it, store it (`spec`), `rebuild` it."""
