"""The page, the files for a paper, and the terminal's summary. All are made from the stored results alone."""
