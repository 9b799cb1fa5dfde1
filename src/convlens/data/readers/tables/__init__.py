"""CSV and TSV files, of pixels or of file names."""
