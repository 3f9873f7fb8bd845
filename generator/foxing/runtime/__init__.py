"""Process pools, local and remote storage, atomic writes, and the overwrite policy for output paths."""
