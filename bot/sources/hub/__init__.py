"""Listing and downloading models on Hugging Face."""
