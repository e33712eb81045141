"""The loop nest on a device: reorder, concat, shuffle and binary."""
