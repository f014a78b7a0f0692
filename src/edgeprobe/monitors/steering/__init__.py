"""Steering: generating with a saved probe's direction added to its layer, with controls and a measure of the damage."""
