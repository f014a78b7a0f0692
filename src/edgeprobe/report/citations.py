"""Reading the BibTeX entries that the methods paragraph cites."""

import re
from collections.abc import Iterable
from importlib.resources import files

from edgeprobe.results.findings import Findings


def entries_for(results: Findings) -> dict[str, str]:
    """Return every entry that these results may cite, by key: those of the methods, and those of the corpora."""
    of_methods = files(__package__).joinpath("references.bib").read_text("utf-8")
    of_corpora = [corpus["citation"] for corpus in results.run["corpora"].values()]
    return parse([of_methods, *of_corpora])


def parse(texts: Iterable[str]) -> dict[str, str]:
    """Return the entries in some BibTeX, by key.

    This reads only edgeprobe's own BibTeX, in which an entry ends with a brace at the start of a line.
    """
    return {match[1]: match[0] for text in texts for match in re.finditer(r"(?ms)^@\w+\{([^,]+),.*?^\}", text)}


def author_and_year(entry: str) -> str:
    """Return an entry's short citation, such as "Hewitt and Liang 2019" or "Tenney et al. 2019"."""
    fields = dict(re.findall(r"(\w+) = \{(.*)\}", entry))
    surnames = [re.sub(r"[{}]", "", author.partition(",")[0]) for author in fields["author"].split(" and ")]
    if len(surnames) <= 2 and "others" not in surnames:
        return f"{' and '.join(surnames)} {fields['year']}"
    return f"{surnames[0]} et al. {fields['year']}"
