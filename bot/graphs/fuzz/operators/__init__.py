"""Recipes, which each add one operator to a graph. An operator with no recipe is drawn from its schema."""
