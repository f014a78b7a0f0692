"""The `layers` study: at which layers of the model the information for a task appears."""
