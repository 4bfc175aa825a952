"""Requests to the Wayback Machine."""
