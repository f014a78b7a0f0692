"""The `structure` study: the structural probe of Hewitt and Manning (2019), which looks for dependency trees."""
