"""Many soft margins whose kernel matrix fits in memory: the pairs of classes of a fit, or a search's folds.

These methods never raise and never insist. What they do not certify goes to the general engine.
"""
