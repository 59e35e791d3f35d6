"""Reads caption files in the formats that people bring, and tells them apart by content."""

from tfrecords_tools.captions.columns import Columns
from tfrecords_tools.captions.entries import Caption, CaptionFile
from tfrecords_tools.captions.reading import read_captions

__all__ = ["Caption", "CaptionFile", "Columns", "read_captions"]
