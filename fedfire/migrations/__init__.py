"""Opens what earlier releases stored. No other package knows that there were any.

The rest of fedfire calls in at a few doors: ``folders`` for a run, a watch's state and the cache,
``models`` for a site's kept models, ``histories`` for a console's database, ``bundles`` for a
member of a federation, and ``deployments``. Each door lists the numbered migrations that apply to
it, and ``runner`` carries out those that are still due.

``charters``, ``ledgers``, ``trial_shares`` and ``earlier_*`` only read what is older, and leave it
as it is on disk.

To add one, write the next ``mNNN_*.py``, list it at its door, and add a sample of what it migrates
to ``tests/formats``.
"""
