"""Labelled data sets from folders and manifests of recordings."""
