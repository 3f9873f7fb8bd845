"""The evaluators' commands, which are added to `foxing` through entry points."""
