"""An example of a third-party plug-in package."""
