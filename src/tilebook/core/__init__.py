"""The vocabulary: types, tags, layouts and storage."""
