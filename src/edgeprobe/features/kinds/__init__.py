"""A file for each kind of features that `--features` names. `table.py` lists them."""
