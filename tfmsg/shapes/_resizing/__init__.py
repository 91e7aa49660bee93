"""Finding and freeing the sizes that a graph holds after an input has changed."""
