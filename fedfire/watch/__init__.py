"""The watch: it scores a site's cameras, raises and clears alarms, and tells the outputs.

``watcher`` starts its parts. A frame passes through ``sources``, ``cameras``, ``scoring``,
``alarms`` and ``outputs``, in that order.
"""
