"""Finding the tools that fit a request, from their names, descriptions and triggers."""

from toolcrib.search.index import Entry, Index
from toolcrib.search.similarity import closest

__all__ = ["Entry", "Index", "closest"]
