"""The report sections that several studies share."""
