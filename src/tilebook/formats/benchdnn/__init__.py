"""benchdnn's options and batch files, run on tilebook's back ends.

`words` reads the files, `cases` multiplies the options out, `drivers` turns each case
into a `job`, `data` fills it, and `check` compares a back end with the reference.
"""
