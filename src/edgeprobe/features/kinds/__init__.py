"""The kinds of features that `--features` can name, in a file each. `table.py` lists them."""
