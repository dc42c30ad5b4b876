"""Deciding which issues change. Nothing here writes to a tracker."""
