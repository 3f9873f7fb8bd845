"""What PAGE, ALTO and hOCR share: the document model, the region hierarchy, and rewriting after degradation."""
