"""The stored incidents, with their pictures, clips and verdicts."""
