"""The tuner. `search` says what to try next, `trials` tries it on a device, `records` keeps it."""
