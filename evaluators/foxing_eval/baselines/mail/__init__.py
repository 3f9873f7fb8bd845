"""Spam filters, which take each message as raw bytes."""
