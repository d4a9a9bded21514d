"""Places calls on Dask workers. A worker holds the phone and recognises speech, and the run does the rest."""
