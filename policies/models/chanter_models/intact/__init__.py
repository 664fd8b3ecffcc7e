"""INTACT: a latent world model with an actor that plans straight for a goal image."""
