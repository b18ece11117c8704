"""Five private sites learn from new verdicts night after night. docs/privacy.md has the method."""
