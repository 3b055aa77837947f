"""The `chaincat` command: arguments and printing only. Commands import their work late."""
