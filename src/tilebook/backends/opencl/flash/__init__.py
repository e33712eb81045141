"""Flash attention, with a work-item for each query."""
