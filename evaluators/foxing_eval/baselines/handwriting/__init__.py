"""Word recognisers for online handwriting."""
