"""From a log to the full posterior of a class's paths and gain."""
