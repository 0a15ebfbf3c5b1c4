"""Personal identifiers: finding them in text, and keeping them from models that are not trusted."""

from toolcrib.privacy.detection import find, safe_cut
from toolcrib.privacy.files import copied_from_files
from toolcrib.privacy.masker import Masker
from toolcrib.privacy.vocabulary import CLASSES, NAMES, Found

__all__ = ["CLASSES", "NAMES", "Found", "Masker", "copied_from_files", "find", "safe_cut"]
