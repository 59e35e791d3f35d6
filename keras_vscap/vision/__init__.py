"""From pixels to regions and attributes."""
