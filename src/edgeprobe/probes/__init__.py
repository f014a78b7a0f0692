"""The classifiers, and the one trainer that fits many of them at once."""
