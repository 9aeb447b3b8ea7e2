"""The Open Job Spec HTTP API. Every quirk of its wire format stays in this package."""
