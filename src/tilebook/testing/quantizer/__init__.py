"""`check_quantize`: find the recipe that a quantizer follows, and judge that."""
