"""What every other package stands on: checked fields, and one way to describe and rebuild a module."""
