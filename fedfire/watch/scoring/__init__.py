"""From a frame to its scores for flames and smoke. A pipeline knows only ``scorer``'s types."""
