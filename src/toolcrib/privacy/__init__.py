"""Personal identifiers: finding them in text, and keeping them from models that are not trusted."""

from toolcrib.privacy.detection import find, safe_cut
from toolcrib.privacy.masker import Masker
from toolcrib.privacy.provenance import copied_from_files, under_other_names
from toolcrib.privacy.vocabulary import CLASSES, NAMES, Found

__all__ = ["CLASSES", "NAMES", "Found", "Masker", "copied_from_files", "find", "safe_cut", "under_other_names"]
