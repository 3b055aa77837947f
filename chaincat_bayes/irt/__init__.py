"""The mathematics: each formula of the models, written once."""
