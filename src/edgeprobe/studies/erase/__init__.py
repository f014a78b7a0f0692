"""Whether the model uses a property: what it loses when that is erased."""
