"""The reduction: many elements become one, along a vector or across vectors."""
