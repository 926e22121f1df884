"""Content-keyed artifacts, the record of each run, its DuckDB views and its MLflow mirror."""
