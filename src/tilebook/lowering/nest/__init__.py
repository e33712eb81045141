"""One loop nest: any set of layouts as loops, cut into tiles and panels."""
