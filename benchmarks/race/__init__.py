"""A race for effective draws a second against stanli and nutpie."""
