"""Calls on Dask workers. A worker holds the phone and recognises speech; the run keeps all the rest."""
