"""Labels as their publishers wrote them.

    recognition   which format a file has, by its marker
    a reader      what the file says of each image, as an ``Annotation``
    matching      which image that is
    labelling     which label its classes give

``folders`` labels the images that have no annotation. Nothing here guesses what a name means:
it is in ``vocabulary.CLASS_NAMES``, or the user has named it, or it is refused.
"""
