"""Finds pages that are copies of each other, by image and by transcription."""
