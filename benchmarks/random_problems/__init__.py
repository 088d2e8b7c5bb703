"""A study of the default sampler on random problems whose answers are known exactly."""
