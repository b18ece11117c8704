"""From folders of labelled images to a manifest with splits."""
