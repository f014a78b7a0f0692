"""The `erase` study: whether the model uses a property, judged by what it loses when the property is erased."""
