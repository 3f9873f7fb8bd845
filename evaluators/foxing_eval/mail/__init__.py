"""Reads mailboxes, parses and sanitizes messages, and perturbs their text."""
