"""Servers, tools and generated models that the tests share."""
