"""DiLA: a world model that parts what moves from how things look, and learns actions from video."""
