"""Music engine: generates, reads and engraves MusicXML for the `scores` source."""
