"""hOCR: a reader that also rewrites documents, and a writer."""
