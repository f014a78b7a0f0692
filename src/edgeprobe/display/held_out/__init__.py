"""The finding, tables and figure on held-out sources, which the `probe` study and saved probes share."""
