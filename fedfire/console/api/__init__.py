"""The routes of the console, one file for each subject.

A route that is not async gets a thread, and so may wait for a disk or the network.
"""
