"""An image classifier over the public API, and the measurements of its chapter."""
