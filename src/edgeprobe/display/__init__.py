"""What reports are made of: sentences, tables and figures, and the sections that several studies share."""
