"""From folders and manifests of recordings to labelled data sets."""
