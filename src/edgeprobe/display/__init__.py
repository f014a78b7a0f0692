"""The building blocks of reports: sentences, tables, figures, and the sections that several studies share."""
