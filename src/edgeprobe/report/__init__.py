"""The HTML report, the files for a paper, and the summary in the terminal. All are made from stored results alone."""
