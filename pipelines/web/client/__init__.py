"""Requests to live sites: their policies, delays and bans, and the connections beneath."""
